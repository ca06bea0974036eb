import { ask, script, update } from './support/acpd.ts';
import { box, button, card, expect, expectUsable, pickFromMenu, replies, send, test } from './support/fixtures.ts';

const RUN = {
  title: 'Clean up',
  kind: 'execute',
  rawInput: { command: 'rm', args: ['-r', 'build\u202E'], directory: '/srv' },
};
const options = [
  { optionId: 'always', name: `Always allow ${'rm '.repeat(20)}in this project`, kind: 'allow_always' },
  { optionId: 'once', name: 'Yes, once', kind: 'allow_once' },
  { optionId: 'no', name: 'No', kind: 'reject_once' },
];

test('a request is approved after a reload, and is then gone everywhere', async ({
  acpd,
  page,
  other,
  session,
  isMobile,
}) => {
  await other.goto(await acpd.link(session));
  await send(page, ask(RUN, { options }));
  await expect(card(page)).toBeVisible();
  await page.reload();

  await expect(card(page).locator('.command')).toHaveText('rm -r "build\\u{202e}"');
  await expect(card(page)).toContainText('directory: /srv');
  if (isMobile) await button(page, 'More').click();
  for (const { name } of options) await expect(button(page, name.trim())).toBeVisible();
  await expect(page).toHaveTitle('(1) Waiting · Work · acpd');
  await expect(card(other)).toBeVisible();
  await expectUsable(page);
  await button(page, 'Yes, once').click();
  for (const each of [page, other]) {
    await expect(card(each)).toBeHidden();
    await expect(each.getByText('“Yes, once” chosen by the shared token: Clean up')).toBeVisible();
    await expect(replies(each)).toContainText(['"optionId":"once"']);
    await expect(each).toHaveTitle('Work · acpd');
  }
});

test('a viewer watches without controls, and an approver only answers', async ({ acpd, page, other }) => {
  const session = await acpd.newSession('Work');
  const content = [{ type: 'diff', path: '/a.txt', oldText: 'before\n', newText: 'after\n' }];
  await acpd.begin(
    session,
    script(update('tool_call', { toolCallId: 'e', title: 'Edit', content }), ask({ toolCallId: 'e' })),
  );
  await page.goto(await acpd.link(session, await acpd.tokenFor('vic', 'viewer')));
  await other.goto(await acpd.link(session, await acpd.tokenFor('amy', 'approver')));

  for (const each of [page, other]) {
    await expect(card(each).getByRole('insertion')).toHaveText('after');
    await expect(box(each)).toHaveCount(0);
    await expect(each.locator('select, [href="#new"], .pick-up, [aria-label=Stop]')).toHaveCount(0);
    await expect(each.locator('.menu button')).toHaveText(['Details', 'Export']);
  }
  await expect(card(page).getByRole('button')).toHaveCount(0);
  await button(other, 'Reject').click();
  await expect(page.getByText('“Reject” chosen by amy')).toBeVisible();
  await expect(await pickFromMenu(page, 'Details')).toContainText('Watchingamy, vic');
  await expect(page.locator('select')).toHaveCount(0);
});

test.describe(() => {
  test.use({ flags: '--permission-policy consensus' });
  test('under consensus the card shows the tally @desktop', async ({ acpd, page, other }) => {
    const session = await acpd.newSession();
    await page.goto(await acpd.link(session, await acpd.tokenFor('ada', 'operator')));
    await other.goto(await acpd.link(session, await acpd.tokenFor('bob', 'approver')));
    await expect(button(page, 'Watching: ada, bob')).toBeVisible();
    await send(page, 'ask');
    await expect(card(other)).toContainText('2 matching votes decide');
    await button(page, 'Reject').click();
    await expect(card(other)).toContainText('Reject: 1 of 2');
    await button(page, 'Allow').click();
    await expect(card(page)).toContainText('Allow: 1 of 2 (ada) · You chose “Allow”');
    await page.reload();
    await expect(card(page)).toContainText('You chose “Allow”');
    await expect(card(other)).not.toContainText('You chose');
    await expect(card(other)).toContainText('Allow: 1 of 2');
    await button(other, 'Allow').click();
    await expect(replies(page)).toContainText(['"optionId":"allow"']);
    for (const reload of [false, true]) {
      if (reload) await page.reload();
      await expect(page.getByText('“Allow” chosen by ada, bob: ask')).toBeVisible();
      await expect(card(page)).toBeHidden();
    }
  });

  test('a flood costs no reader their vote @desktop', async ({ acpd, page, session }) => {
    await acpd.begin(session, 'flood 4000 64 ;; echo the end ;; gate read ;; ask');
    await expect(replies(page).last()).toContainText('the end');
    expect(await acpd.view(session)).toMatchObject({ session: { readers: 1 } });
    acpd.openGate('read');
    await button(page, 'Allow').click();
    await expect(card(page)).toBeHidden();
  });
});

test.describe(() => {
  test.use({ flags: '--permission-policy designated' });
  test('someone who may not answer is told who does @desktop', async ({ acpd, page, other }) => {
    const session = await acpd.newSession();
    await page.goto(await acpd.link(session, await acpd.tokenFor('ada', 'operator')));
    await other.goto(await acpd.link(session, await acpd.tokenFor('bob', 'admin')));
    await send(page, 'ask');
    await expect(card(other)).toContainText('Only ada, who sent the prompt, may answer.');
    await expect(card(other).getByRole('button')).toHaveCount(0);
    await expect(other.getByRole('list', { name: 'Waiting for someone else' })).toBeVisible();
    await expect(page).toHaveTitle(/^\(1\) Waiting/);
    await expect(page.getByRole('list', { name: 'Waiting for an answer' })).toBeVisible();
    await expect(page.locator('[aria-live=polite]')).toContainText('waiting for an answer');
    await expect(other).toHaveTitle('ask · acpd');
    await expect(other.locator('[aria-live=polite]')).not.toContainText('waiting');
    await expectUsable(other);
    await button(page, 'Allow').click();
    await expect(card(other)).toBeHidden();
  });
});

test('the agent’s questions are forms', async ({ acpd, page, session }) => {
  const properties = {
    name: { type: 'string', title: 'Branch name' },
    size: { type: 'integer', title: 'Size', default: 3 },
    base: { type: 'string', title: 'Base', oneOf: [{ const: 'm', title: 'Main', description: 'The usual' }] },
    checks: { type: 'array', title: 'Checks', items: { type: 'string', enum: ['lint', 'test'] } },
    push: { type: 'boolean', title: 'Push' },
  };
  const requestedSchema = { type: 'object', properties, required: ['name', 'checks'] };
  const qwenQuestions = [{ question: 'Which database?', options: [{ label: 'SQLite' }, { label: 'Postgres' }] }];
  await acpd.begin(
    session,
    script(
      `post request elicitation/create ${JSON.stringify({ mode: 'form', message: 'A new branch', requestedSchema })}`,
      `post ${ask({ _meta: { qwenQuestions } })}`,
      'collect',
    ),
  );
  await expect(card(page)).toContainText('1 of 2');
  await page.getByLabel('Branch name').fill('fix');
  await page.getByLabel('Main').check();
  await button(page, 'Submit').click();
  await expect(page.getByRole('alert')).toHaveText('Checks: choose at least 1.');
  await expectUsable(page);
  await page.getByLabel('test', { exact: true }).check();
  await button(page, 'Submit').click();
  await expect(replies(page)).toContainText(['{"name":"fix","size":3,"base":"m","checks":["test"],"push":false}']);

  await page.getByLabel('Postgres').check();
  await button(page, 'Allow').click();
  await expect(replies(page).last()).toContainText('"answers":{"0":"Postgres"}');
});

test('a double tap answers one request, and not the next @phone', async ({ acpd, page, session }) => {
  await acpd.begin(session, script(`post ${ask({ title: 'First' })}`, `post ${ask({ title: 'Second' })}`, 'collect'));
  await expect(card(page)).toContainText('1 of 2');
  await expect(button(page, 'Allow')).toBeEnabled();
  await page.evaluate(async () => {
    const tap = () => document.querySelector<HTMLElement>('.usual-answers .primary')?.click();
    await new Promise<void>((resolve) => {
      const observer = new MutationObserver(() => {
        if (!document.querySelector('.request')?.textContent.includes('Second')) return;
        observer.disconnect();
        tap();
        resolve();
      });
      observer.observe(document.body, { childList: true, subtree: true });
      tap();
    });
  });
  await button(page, 'Reject').click();
  await expect(page.locator('.note')).toHaveText([/^“Allow”.*First/, /^“Reject”.*Second/]);
});

test('an answer that found no connection is not still an error when it returns @phone', async ({
  acpd,
  page,
  session,
}) => {
  await acpd.begin(session, 'ask');
  await expect(card(page)).toBeVisible();
  acpd.relay.cut('down');
  await button(page, 'Allow').click();
  await expect(card(page)).toContainText('acpd cannot be reached');
  acpd.relay.flow = 'up';
  await expect(card(page).getByRole('alert')).toBeHidden();
  await button(page, 'Allow').click();
  await expect(replies(page)).toContainText(['"optionId":"allow"']);
});
