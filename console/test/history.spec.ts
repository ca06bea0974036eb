// The view stays with what is being read, and shows a message the same however it was paged.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page } from '@playwright/test';
import { say, script, update } from './support/acpd.ts';
import { button, card, expect, expectUsable, offline, prompts, replies, send, test } from './support/fixtures.ts';

const calls = (name: string, count: number): string =>
  `repeat ${count} ${update('tool_call', { toolCallId: `${name}$N`, title: `${name} $N.`, status: 'completed' })}`;

/** Scrolls to the top, and gives the first tool call there with its place on the screen. */
function scrollToTop(page: Page): Promise<{ title: string; top: number }> {
  return page.getByRole('log').evaluate((log) => {
    log.scrollTo(0, 0);
    const first = log.querySelector('.fold-title');
    return { title: first?.textContent ?? '', top: first?.getBoundingClientRect().top ?? 0 };
  });
}

for (const online of [true, false]) {
  test(`earlier pages load after a flood has passed ${online ? 'online' : 'offline'} @desktop`, async ({
    acpd,
    page,
  }) => {
    const session = await acpd.newSession('Long');
    await acpd.turn(session, calls('Old', 200));
    await page.goto(await acpd.link(session));
    await page.getByText('Old 160.').scrollIntoViewIfNeeded();
    await expect(button(page, 'Go to the end')).toBeVisible();
    if (!online) acpd.relay.cut('down');
    await acpd.begin(session, 'mix 1500 ;; echo the end ;; ask');
    await expect.poll(async () => (await acpd.view(session)).session.state).toBe('waiting');
    acpd.relay.flow = 'up';
    await expect(button(page, 'Allow')).toBeVisible();
    await expect(offline(page)).toBeHidden();
    await expect(async () => {
      await scrollToTop(page);
      await expect(page.getByText('Old 0.', { exact: true })).toHaveCount(1, { timeout: 200 });
    }).toPass();
    await button(page, 'Go to the end').click();
    await expect(replies(page).last()).toContainText('the end');
  });
}

test('the text stands still while a page loads and a reply streams @phone', async ({ acpd, page }) => {
  const session = await acpd.newSession('Long');
  await acpd.turn(session, calls('Old', 400));
  await page.goto(await acpd.link(session));
  await expect(page.getByText('Old 399.')).toBeInViewport();
  await acpd.begin(session, 'pace 20000 50');
  await expect(replies(page)).toContainText(['~20:']);
  for (let pages = 0; pages < 3; pages++) {
    const { title, top } = await scrollToTop(page);
    await expect(page.locator('.fold-title').first()).not.toHaveText(title);
    const now = await page.getByText(title, { exact: true }).evaluate((it) => it.getBoundingClientRect().top);
    expect(Math.abs(now - top)).toBeLessThan(2);
  }
});

test('the text stands still when a row above it grows @phone', async ({ acpd, page, session }) => {
  const printed = update('tool_call_update', {
    toolCallId: 'A0',
    _meta: { terminal_output: { data: 'x\n'.repeat(9) } },
  });
  await acpd.begin(session, script(calls('A', 70), 'gate go', printed, calls('B', 5)));
  await expect(page.getByText('A 69.')).toBeInViewport();
  const read = page.getByText('A 25.');
  await read.evaluate((it) => it.scrollIntoView());
  await expect(button(page, 'Go to the end')).toBeVisible();
  const before = await read.boundingBox();
  acpd.openGate('go');
  await expect(page.getByText('B 4.')).toBeAttached();
  expect((await read.boundingBox())?.y).toBeCloseTo(before?.y ?? 0, -0.5);
});

test('a long block of code is reopened as it streamed @desktop', async ({ acpd, page }) => {
  const session = await acpd.newSession('Code');
  await acpd.turn(session, script(say('Before\n\n```\n'), `repeat 12000 ${say('x$N\n')}`, say('```\n\nAfter')));
  await page.goto(await acpd.link(session));
  await expect(replies(page).locator('p')).toHaveText(['Before', 'After']);
  await expect(replies(page).locator('pre')).toHaveText([/^x0\n[^]*x11999$/]);
});

test('a command’s box follows its end @desktop', async ({ acpd, page, session }) => {
  const printed = update('tool_call_update', { toolCallId: 'A0', _meta: { terminal_output: { data: 'line $N\n' } } });
  await acpd.begin(session, script(calls('A', 1), `repeat 40 ${printed}`, 'gate go', `repeat 80 ${printed}`));
  const output = page.locator('.output');
  await expect(output).toContainText('line 39');
  acpd.openGate('go');
  await expect(output).toContainText('line 79');
  expect(await output.evaluate((it) => it.scrollHeight - it.scrollTop - it.clientHeight)).toBeLessThan(2);
});

test('a silent agent says for how long, and why @phone', async ({ acpd, page, session }) => {
  await acpd.begin(
    session,
    script(update('tool_call', { toolCallId: 't', title: 'make', status: 'in_progress' }), 'hang'),
  );
  await expect(page.locator('.tool')).toBeVisible();
  await expect(page.locator('.working')).toHaveText('Working…');
  await page.clock.setSystemTime(Date.now() + 200_000);
  await expect(page.locator('.working')).toHaveText(/No output for \d min, while “make” runs\./);
});

test('a failed turn gives its cause in words, and is sent again @phone', async ({ acpd, page, session }) => {
  await send(page, script(calls('A', 100), 'fail -32603 API Error: 401 {"error":{"message":"Bad key"}}'));
  await expect(page.locator('.note.error')).toHaveText(
    /did not accept the agent’s sign-in or key.\s*API Error: 401 Bad key$/,
  );
  await page.reload();
  await expect(button(page, 'Send again')).toBeVisible();
  await expect(prompts(page)).toHaveCount(0);
  await button(page, 'Send again').click();
  await expect(page.locator('.note.error')).toHaveCount(2);
  expect((await acpd.view(session)).promptCount).toBe(2);
});

test('a table keeps its columns readable, and tasks have boxes @phone', async ({ acpd, page, session }) => {
  const table = `| File | Change |\n|---|---|\n| ${'directory/'.repeat(9)}a.rs | adds up all the items |`;
  await acpd.turn(session, say(`${table}\n\n- [x] Mend it\n- [ ] Test it`));
  await expect(page.getByRole('checkbox', { name: 'Done' })).toBeChecked();
  await expect(page.getByRole('checkbox', { name: 'To do' })).not.toBeChecked();
  await expect(replies(page).getByRole('listitem')).toHaveText(['Mend it', 'Test it']);
  expect((await page.getByRole('cell', { name: 'adds up' }).boundingBox())?.width).toBeGreaterThan(120);
  await expectUsable(page);
});

test('the view stays at the end when a card goes and rows come in one frame @phone', async ({
  acpd,
  page,
  session,
}) => {
  await acpd.begin(session, script(calls('Early', 40), 'ask', 'gate go', calls('Late', 10), 'echo the end'));
  // The browser tells of scrolls and sizes only between frames, and here no frame ends.
  await page.addInitScript(() => {
    addEventListener('scroll', (event) => event.stopPropagation(), true);
    ResizeObserver.prototype.observe = () => {};
  });
  await page.reload();
  await button(page, 'Allow').click();
  await expect(card(page)).toBeHidden();
  await expect(page.getByText('Working…')).toBeVisible();
  acpd.openGate('go');
  await expect(replies(page).last()).toHaveText('the end');
  await expect(replies(page).last()).toBeInViewport();
  await expect(button(page, 'Go to the end')).toBeHidden();
});

test('a reader who has nothing left to scroll follows the end again @phone', async ({ acpd, page, session }) => {
  acpd.relay.cut('down');
  await expect(offline(page)).toBeVisible();
  await send(page, `echo${'\nline'.repeat(60)}`);
  await expect(button(page, 'Discard')).toBeInViewport();
  await scrollToTop(page);
  await expect(button(page, 'Go to the end')).toBeVisible();
  await expect(button(page, 'Discard')).toBeEnabled();
  await button(page, 'Discard').dispatchEvent('click');
  await acpd.turn(session, script('flood 2200 16', calls('Step', 1), 'echo the end'));
  acpd.relay.flow = 'up';
  await expect(replies(page).last()).toHaveText('the end');
});

test('what is unfolded at the end opens downwards @phone', async ({ acpd, page, session }) => {
  const content = [{ type: 'diff', path: '/a.txt', oldText: '', newText: 'line\n'.repeat(60) }];
  await acpd.turn(session, script(calls('Step', 40), update('tool_call', { toolCallId: 'e', title: 'Edit', content })));
  const head = page.getByRole('button', { name: /^Edit/ });
  await expect(head).toBeInViewport();
  const before = await head.boundingBox();
  await head.click();
  await expect(button(page, 'Go to the end')).toBeVisible();
  await expect(page.getByRole('insertion').first()).toBeAttached();
  expect((await head.boundingBox())?.y).toBe(before?.y);
});

test('damage to the log is marked in its place @desktop', async ({ acpd, page }) => {
  const session = await acpd.newSession('Damaged');
  for (const text of ['first', 'pay $((99 + 1))', 'last']) await acpd.turn(session, `run echo ${text}`);
  const log = join(acpd.daemon.sandbox.root, 'data/sessions', `${session}.jsonl`);
  writeFileSync(log, readFileSync(log, 'utf8').replace('pay 100', 'pay 900'));
  await page.goto(await acpd.link(session));
  await expect(page.getByRole('log')).toContainText(/exit 0 first.*An event is missing here.*exit 0 last/s);
  await expect(page.getByRole('log')).not.toContainText('pay 900');
});
