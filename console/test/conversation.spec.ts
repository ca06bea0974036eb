import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { say, script, update } from './support/acpd.ts';
import { box, button, expect, expectUsable, prompts, replies, send, test } from './support/fixtures.ts';

const LONG_WORD = 'unbroken'.repeat(40);
const ICON = readFileSync(join(import.meta.dirname, '../static/assets/icon.png')).toString('base64');
const text = (words: string) => ({ type: 'text', text: words });

test('a new session takes its mode and model, and answers prompts', async ({ acpd, page }) => {
  await acpd.newSession('Earlier');
  await page.goto(await acpd.link());
  await page.getByRole('link', { name: 'New session' }).click();
  await page.getByRole('combobox', { name: 'Model' }).selectOption('large');
  await expectUsable(page);
  await button(page, 'Start session').click();

  await expect(box(page)).toBeVisible();
  await expect(page.getByLabel('Model')).toHaveValue('large');
  await page.getByLabel('Mode', { exact: true }).selectOption('plan');
  await send(page, 'state');
  await expect(replies(page)).toContainText(['"mode":"plan","model":"large"']);

  await box(page).fill('mode default ;; echo second');
  await button(page, 'Send').click();
  await expect(replies(page).last()).toHaveText('second');
  await expect(page.getByLabel('Mode', { exact: true })).toHaveValue('default');
  await expect(prompts(page)).toHaveText(['state', 'mode default ;; echo second']);
});

test('a turn shows all that it holds, live and after a reload', async ({ acpd, page, session }) => {
  const diff = { type: 'diff', path: '$CWD/src/cart.rs', oldText: 'keep\nold\n', newText: `keep\n${LONG_WORD}\n` };
  const output = { type: 'content', content: text('10%\r100%\n\u001B[31mfailed\u001B[0m') };
  await acpd.turn(
    session,
    script(
      update('agent_thought_chunk', { content: text('A private thought') }),
      update('plan', { entries: [{ content: 'Mend the sum', priority: 'high', status: 'pending' }] }),
      update('tool_call', { toolCallId: 'e', title: `Edit ${LONG_WORD}`, kind: 'edit', content: [diff] }),
      update('tool_call', { toolCallId: 't', title: 'cargo test', kind: 'execute', status: 'in_progress' }),
      update('tool_call_update', { toolCallId: 'e', status: 'completed', title: null }),
      update('tool_call_update', { toolCallId: 't', status: 'failed', content: [output] }),
      update('plan', { entries: [{ content: 'Mend the sum', priority: 'high', status: 'completed' }] }),
      say(`## Done\n\n| a | ${LONG_WORD} |\n|--:|---|\n| 1 | 2 |\n\n${LONG_WORD}\n\n\`\`\`ru`),
      say(`st\nfn ${LONG_WORD}() {}\n\`\`\``),
      update('agent_message_chunk', { content: { type: 'image', mimeType: 'image/png', data: ICON } }),
      update('tool_call', { toolCallId: 'bad', title: 'Malformed', content: 7 }),
      update('subagent_update', { sessionId: 'child', title: 'Explore' }),
      `notify session/update ${JSON.stringify({ sessionId: 'child', update: { sessionUpdate: 'tool_call', toolCallId: 'e', title: 'Look around' } })}`,
      update('usage_update', { used: 50_000, size: 200_000, cost: { amount: 0.5, currency: 'USD' } }),
    ),
  );
  for (const reload of [false, true]) {
    if (reload) await page.reload();
    await expect(page.getByText('25% context · $0.50')).toBeVisible();
    await expect(replies(page).getByRole('heading')).toHaveText('Done');
    await expect(page.locator('.hljs-keyword')).toHaveText('fn');
    await expect(page.locator('.plan')).toHaveText([/1 of 1.*Mend the sum/]);
    await expect(page.locator('.diff .path')).toHaveText('src/cart.rs');
    await expect(page.getByRole('deletion')).toHaveText('old');
    await expect(page.getByRole('insertion')).toHaveText(LONG_WORD);
    await expect(page.getByRole('img', { name: 'Attachment' })).toHaveJSProperty('naturalWidth', 512);
    await expect(page.locator('.nested')).toHaveText(['Look around']);
    await expect(page.getByText('cannot be shown')).toHaveCount(1);
    await expect(page.locator('.thought')).not.toContainText('private');
    await button(page, 'Thoughts').click();
    await expect(page.locator('.thought')).toContainText('A private thought');
    await button(page, 'cargo test Failed').click();
    await expect(page.locator('.output')).toHaveText('100%\nfailed');
  }
  await expectUsable(page);
});

test('a command’s output adds up, and a notice stays, live and after a reload', async ({ acpd, page, session }) => {
  const printed = (key: string, data: string) =>
    update('tool_call_update', { toolCallId: 't', _meta: { [key]: { terminal_id: 't', data } } });
  await acpd.turn(
    session,
    script(
      update('tool_call', { toolCallId: 't', title: 'make', content: [{ type: 'terminal', terminalId: 't' }] }),
      printed('terminal_output', 'one '),
      printed('terminal_output_delta', 'two'),
      update('notice', { severity: 'warning', title: 'Blocked', description: 'by a hook' }),
    ),
  );
  for (const reload of [false, true]) {
    if (reload) await page.reload();
    await expect(page.locator('.output')).toHaveText('one two');
    await expect(page.getByText('Blocked: by a hook')).toBeVisible();
  }
});

test('the message box keeps its draft, completes commands and takes images', async ({ acpd, page, session }) => {
  const availableCommands = ['compact', 'review', 'revert'].map((name) => ({ name, description: `Does ${name}` }));
  await acpd.turn(session, update('available_commands_update', { availableCommands }));
  await box(page).fill('first');
  await box(page).press('Shift+Enter');
  await box(page).pressSequentially('second');
  await box(page).evaluate((target, icon) => {
    const clipboardData = new DataTransfer();
    const bytes = Uint8Array.from(atob(icon), (char) => char.charCodeAt(0));
    clipboardData.items.add(new File([bytes], 'icon.png', { type: 'image/png' }));
    target.dispatchEvent(new ClipboardEvent('paste', { clipboardData, bubbles: true }));
  }, ICON);
  await expect(button(page, 'Remove image')).toBeVisible();
  await page.reload();
  await expect(box(page)).toHaveValue('first\nsecond');

  await box(page).fill('/rev');
  await expect(page.getByRole('listbox').getByRole('option')).toHaveText([/review/, /revert/]);
  await expectUsable(page);
  await box(page).press('ArrowDown');
  await box(page).press('Enter');
  await expect(box(page)).toHaveValue('/revert ');

  await send(page, 'echo seen');
  await expect(replies(page)).toHaveText(['seen']);
  await expect(prompts(page).getByRole('img')).toHaveAttribute('src', `data:image/png;base64,${ICON}`);
  await page.reload();
  await expect(box(page)).toBeEmpty();
  await expect(button(page, 'Remove image')).toBeHidden();
});

test('two browsers share a session, its queue and its Stop', async ({ acpd, page, other }) => {
  const session = await acpd.newSession('Shared');
  await page.goto(await acpd.link(session, await acpd.tokenFor('ada', 'operator')));
  await other.goto(await acpd.link(session, await acpd.tokenFor('bob', 'operator')));
  await expect(button(page, 'Watching: ada, bob')).toBeVisible();

  await send(page, 'echo one ;; hang');
  await expect(replies(other)).toHaveText(['one']);
  await send(other, 'echo never');
  await expect(page.getByRole('list', { name: 'Queue' })).toContainText('Queued by bobecho never');
  await expect(button(other, 'Edit')).toBeVisible();
  await expect(button(page, 'Edit')).toBeHidden();
  await button(page, 'Remove from the queue').click();
  await expect(page.getByRole('list', { name: 'Queue' })).toBeHidden();

  await send(other, 'echo two');
  await expect(page.getByRole('list', { name: 'Queue' })).toContainText('echo two');
  await button(other, 'Stop').click();
  for (const each of [page, other]) {
    await expect(each.locator('.row')).toHaveText([
      'adaecho one ;; hang',
      'one',
      'echo neverNot run',
      'Stopped',
      'bobecho two',
      'two',
    ]);
    await expect(button(each, 'Stop')).toBeHidden();
  }
});

test.describe(() => {
  test.use({ flags: '--terminal host --max-body-bytes 100000' });

  test('a terminal’s output shows while it runs, and only once after a reload @desktop', async ({
    acpd,
    page,
    session,
  }) => {
    const command = 'echo early; while [ ! -e go ]; do sleep 0.05; done; echo late';
    await acpd.begin(
      session,
      script(
        `request terminal/create ${JSON.stringify({ command: 'sh', args: ['-c', command] })}`,
        update('tool_call', {
          toolCallId: 't',
          title: 'Build',
          content: [{ type: 'terminal', terminalId: '$terminalId' }],
        }),
        'request terminal/wait_for_exit {"terminalId":"$terminalId"}',
      ),
    );
    await expect(page.locator('.output')).toHaveText('early');
    acpd.daemon.sandbox.write('workspace/go', '');
    await expect(replies(page).last()).toContainText('exitCode');
    await expect(page.locator('.output')).toHaveText('early\nlate');
    await page.reload();
    await expect(page.locator('.output')).toHaveText('early\nlate');
  });

  test('a refused prompt and a failed turn say why @desktop', async ({ acpd, page, session }) => {
    await send(page, 'x'.repeat(100_000));
    await expect(page.getByRole('alert')).toContainText('--max-body-bytes');
    await button(page, 'Discard').click();
    await send(page, 'fail -32603 The model is away');
    await expect(page.locator('.row')).toHaveText([/fail -32603/, 'The model is away']);
    expect((await acpd.view(session)).promptCount).toBe(1);
  });
});

test.describe(() => {
  test.use({ agent: { on: { 'session/set_mode': 'fail -32603 Not in an untrusted folder' } } });
  test('a mode that the agent refuses starts no session @desktop', async ({ acpd, page }) => {
    await acpd.newSession('Earlier');
    await page.goto(`${await acpd.link()}&new`);
    const mode = page.getByRole('combobox', { name: 'Mode', exact: true });
    await mode.selectOption('plan');
    await button(page, 'Start session').click();
    await expect(page.getByRole('alert')).toHaveText(
      /^The mode “plan” was refused, so no session was.*untrusted folder/,
    );
    await expect(page.locator('.entry-title')).toHaveText(['Earlier']);
    await expectUsable(page);

    await mode.selectOption('');
    await button(page, 'Start session').click();
    await send(page, 'state');
    await expect(replies(page)).toContainText(['"mode":"default"']);
  });
});

test.describe(() => {
  test.use({ agent: { can: [] } });
  test('a warning of acpd’s shows once, live and after a reload @desktop', async ({ acpd, page, session }) => {
    await acpd.turn(session, 'echo before');
    await acpd.daemon.stop();
    await acpd.daemon.start();
    await send(page, 'echo after');
    for (const reload of [false, true]) {
      if (reload) await page.reload();
      await expect(replies(page)).toHaveText(['before', 'after']);
      await expect(page.locator('.note.warning')).toHaveText([/could not restore this session/]);
    }
  });
});
