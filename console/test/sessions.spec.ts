import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { SCRIPT_AGENT } from '../../interop/lib/daemon.ts';
import { say, script } from './support/acpd.ts';
import { box, button, expect, expectUsable, pickFromMenu, prompts, replies, send, test } from './support/fixtures.ts';

test('the list is live, puts those that wait first, and is searched by title', async ({ acpd, page }) => {
  const [oldest] = [await acpd.newSession('Apples'), await acpd.newSession('Pears')];
  await page.goto(await acpd.link());
  const titles = page.locator('.entry-title');
  await expect(titles).toHaveText(['Pears', 'Apples']);
  await acpd.begin(oldest, 'ask');
  await acpd.begin(await acpd.newSession(`<b>Plums</b> ${'x'.repeat(100)}`), 'hang');
  await expect(titles).toHaveText(['Apples', /^<b>Plums/, 'Pears']);
  await expect(page.getByRole('list', { name: 'Waiting for an answer' })).toContainText('Apples');
  await expectUsable(page);

  // No search hides a session that waits.
  await page.getByRole('searchbox').fill('pEAR');
  await expect(titles).toHaveText(['Apples', 'Pears']);
  const found = await acpd.newSession('Spearmint');
  await expect(titles).toHaveText(['Apples', 'Spearmint', 'Pears']);
  await acpd.call('session/set_title', { sessionId: found, title: 'Mint' });
  await expect(titles).toHaveText(['Apples', 'Pears']);
  await acpd.call('session/set_title', { sessionId: found, title: 'Pearls' });
  await expect(titles).toHaveText(['Apples', 'Pearls', 'Pears']);
  await acpd.call('session/archive', { sessionId: found });
  await expect(titles).toHaveText(['Apples', 'Pears']);
  await titles.last().click();
  await expect(page.getByRole('heading', { name: 'Pears' })).toBeVisible();
});

test('a session is renamed, exported, forked, closed, reopened and deleted', async ({ acpd, page, other, session }) => {
  await send(page, 'echo remember me');
  await expect(replies(page)).toHaveText(['remember me']);
  await other.goto(await acpd.link(session));

  await (await pickFromMenu(page, 'Rename')).getByLabel('Title').fill('Renamed');
  await expectUsable(page);
  await page.keyboard.press('Enter');
  await expect(other.getByRole('heading', { name: 'Renamed' })).toBeVisible();

  await (await pickFromMenu(page, 'Export')).getByLabel('Markdown').check();
  const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Download').click()]);
  expect(download.suggestedFilename()).toBe('Renamed.md');
  expect(readFileSync(await download.path(), 'utf8')).toContain('remember me');

  await button(await pickFromMenu(other, 'Fork'), 'Fork').click();
  await expect(other).not.toHaveURL(new RegExp(session));
  await send(other, 'echo only in the fork');
  await expect(replies(other)).toHaveText(['remember me', 'only in the fork']);
  await other.goBack();

  await button(await pickFromMenu(page, 'Close'), 'Close').click();
  await expect(other.getByText('This session is closed')).toBeVisible();
  await page.reload();
  await expect(replies(page)).toHaveText(['remember me']);
  expect((await acpd.view(session)).session.state).toBe('closed');
  await button(other, 'Reopen').click();
  await send(page, 'echo again');
  await expect(replies(other)).toHaveText(['remember me', 'again']);

  await button(await pickFromMenu(page, 'Delete'), 'Delete').click();
  await expect(page.locator('.entry')).toHaveCount(1);
  await expect(other.getByRole('alert')).toContainText('deleted');
});

test('a session from the agent’s own terminal, in a subdirectory, is picked up with its title @desktop', async ({
  acpd,
  page,
}) => {
  const { root } = acpd.daemon.sandbox;
  const cwd = dirname(acpd.daemon.sandbox.write('workspace/below/file', ''));
  const agent = spawn(SCRIPT_AGENT, [join(root, 'agent')]);
  const lines = createInterface(agent.stdout)[Symbol.asyncIterator]();
  const request = async (method: string, params: object) => {
    agent.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: method, method, params })}\n`);
    return JSON.parse((await lines.next()).value);
  };
  const { sessionId } = (await request('session/new', { cwd })).result;
  await request('session/prompt', { sessionId, prompt: [{ type: 'text', text: 'echo An old reply' }] });
  agent.kill();

  await page.goto(await acpd.link());
  await button(page, 'Pick up from a terminal').click();
  await page.getByRole('button', { name: 'An old reply' }).click();
  await expect(prompts(page)).toHaveText(['echo An old reply']);
  await expect(replies(page)).toHaveText(['An old reply']);
  await expect(page.getByRole('heading', { level: 1 })).toHaveText('echo An old reply');
  await expect(box(page)).toBeVisible();
});

test('a long session opens at its end, and pages back to its start @desktop', async ({ acpd, page }) => {
  const session = await acpd.newSession('Long');
  const calls = 'repeat 300 update {"sessionUpdate":"tool_call","toolCallId":"$N","title":"Call $N."}';
  const ends = 'repeat 300 update {"sessionUpdate":"tool_call_update","toolCallId":"$N","status":"completed"}';
  await acpd.turn(session, `${calls} ;; ${ends} ;; repeat 2000 echo $N  ;; echo end`);
  await page.goto(await acpd.link(session));
  await expect(replies(page).last()).toContainText('1999 end');
  await expect(button(page, 'Copy message')).toBeInViewport();
  await expect(prompts(page)).toHaveCount(0);

  await expect(async () => {
    await page.getByRole('log').evaluate((log) => log.scrollTo(0, 0));
    await expect(prompts(page)).toHaveCount(1, { timeout: 200 });
  }).toPass();
  const numbers = (count: number) => Array.from({ length: count }, (_, n) => n);
  await expect(page.locator('.tool.completed')).toHaveText(numbers(300).map((n) => `Call ${n}.`));
  await expect(replies(page)).toHaveText([`${numbers(2000).join(' ')} end`]);
  await button(page, 'Go to the end').click();
  await expect(button(page, 'Copy message')).toBeInViewport();
});

test('what a reader has scrolled back to stays put under a flood @desktop', async ({ acpd, page, session }) => {
  await acpd.turn(session, script(say('First words\n\n' + 'A line\n\n'.repeat(100)), 'echo Last words'));
  await expect(page.getByText('Last words').last()).toBeInViewport();
  const first = page.getByText('First words', { exact: true });
  await first.scrollIntoViewIfNeeded();
  await expect(button(page, 'Go to the end')).toBeVisible();
  await acpd.begin(session, 'mix 3000 ;; echo the end ;; ask');
  await expect(button(page, 'Allow')).toBeVisible();
  await expect(first).toBeInViewport();
  await button(page, 'Go to the end').click();
  await expect(replies(page).last()).toContainText('the end');
  await expect(replies(page).last()).toBeInViewport();
});

test('a flood leaves the page small, and the message box working @phone', async ({ acpd, page, session }) => {
  await acpd.begin(session, 'mix 4000 ;; flood 4000 64 ;; echo the end ;; hang');
  await box(page).pressSequentially('typed meanwhile');
  await expect(replies(page).last()).toContainText('the end');
  await expect(box(page)).toHaveValue('typed meanwhile');
  expect(await page.locator('.row').count()).toBeLessThan(400);
  await button(page, 'Stop').click();
  await expect(page.getByText('Stopped', { exact: true })).toBeInViewport();
});
