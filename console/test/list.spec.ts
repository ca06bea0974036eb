// The list shows what matters, tells sessions apart, and recovers from a lost connection.
import { dirname } from 'node:path';
import type { Acpd } from './support/acpd.ts';
import { box, button, expect, expectUsable, offline, pickFromMenu, test } from './support/fixtures.ts';

/** Makes a directory in the sandbox, and gives its path. */
const directory = (acpd: Acpd, path: string): string => dirname(acpd.daemon.sandbox.write(`${path}/file`, ''));

test('a long list shows an old running session, and is whole after a lost connection @desktop', async ({
  acpd,
  page,
}) => {
  await acpd.begin(await acpd.newSession('Old and busy'), 'hang');
  let last = '';
  for (let n = 0; n < 55; n++) {
    last = await acpd.newSession(`Newer ${n}`);
    await acpd.call('_acpd/session/end', { sessionId: last });
  }
  await page.goto(await acpd.link());
  await expect(page.getByRole('list', { name: 'Working' })).toContainText('Old and busy');
  await expect(button(page, 'Pick up from a terminal')).toBeInViewport();
  await button(page, 'Show more').click();
  await expect(page.locator('.entry')).toHaveCount(56);

  acpd.relay.cut('down');
  await acpd.call('session/delete', { sessionId: last });
  acpd.relay.flow = 'up';
  await expect(page.getByText('Newer 54')).toBeHidden();
  await expect(page.locator('.entry')).toHaveCount(55);
});

test('a search, a dialog and a toast recover with the connection @desktop', async ({ acpd, page, session }) => {
  await page.getByRole('searchbox').fill('nothing');
  await expect(page.getByText('No title matches')).toBeVisible();
  acpd.relay.cut('down');
  await expect(offline(page)).toBeVisible();
  await page.getByRole('searchbox').fill('wor');
  await expect(page.getByText('No title matches')).toBeHidden();
  await page.getByLabel('Model').selectOption('large');
  const dialog = await pickFromMenu(page, 'Share');
  await expect(page.getByText('acpd cannot be reached')).toHaveCount(2);

  acpd.relay.flow = 'up';
  await expect(button(dialog, 'Create link')).toBeEnabled();
  await expect(page.getByText('acpd cannot be reached')).toHaveCount(0);
  await expect(page.locator('.entry')).toHaveAttribute('href', `#session=${session}`);
});

test('a silent drop shows within 15 seconds @phone', async ({ acpd, page }) => {
  await page.clock.install();
  await page.goto(await acpd.link());
  await expect(page.getByText('No sessions yet')).toBeVisible();
  acpd.relay.flow = 'deaf';
  await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 120_000);
  await page.clock.runFor(10_000);
  await expect(offline(page)).toBeVisible();
  acpd.relay.cut('up');
  await page.clock.resume();
  await expect(offline(page)).toBeHidden();
});

test('New session follows the workspaces, and sessions that look alike are told apart @desktop', async ({
  acpd,
  page,
}) => {
  const [one, two] = [directory(acpd, 'one/app'), directory(acpd, 'two/app')];
  directory(acpd, 'two/app/src');
  await page.goto(`${await acpd.link()}&new`);
  const workspace = page.getByRole('combobox', { name: 'Workspace' });
  await expect(workspace.getByRole('option')).toHaveCount(1);
  for (const path of [one, two]) await acpd.daemon.command('workspace', 'add', path);
  await workspace.selectOption(two);
  await page.getByLabel('Subdirectory').fill('src');
  await button(page, 'Start session').click();
  await expect(box(page)).toBeVisible();
  await expect(await pickFromMenu(page, 'Delete')).toContainText(`${two}/src`);

  for (const cwd of [one, two, two]) await acpd.call('session/new', { cwd, mcpServers: [] });
  await expect(page.locator('.entry-facts')).toHaveText([
    /two\/app · \S{8}$/,
    /two\/app · \S{8}$/,
    /one\/app$/,
    /src$/,
  ]);
});

test('sessions to pick up have their ages, and the latest comes first @desktop', async ({ acpd, page }) => {
  const cwd = acpd.daemon.sandbox.workspace;
  const begun = (title: string, hours: number) => ({
    sessionId: title,
    title,
    cwd,
    updatedAt: new Date(Date.now() - hours * 3_600_000).toISOString(),
  });
  const sessions = [{ sessionId: 'undated', cwd }, begun('Older', 72.2), begun('Newer', 2.2)];
  await acpd.daemon.stop();
  acpd.daemon.sandbox.write('agent/config.json', { can: ['list'], results: { 'session/list': { sessions } } });
  await acpd.daemon.start();
  await page.goto(await acpd.link());
  await button(page, 'Pick up from a terminal').click();
  await expect(page.locator('.pick-up .entry')).toHaveText([
    /^Newer.*2 h$/,
    /^Older.*[A-Z][a-z]{2} \d+$/,
    /^Untitled.*workspace$/,
  ]);
  await expectUsable(page);
});
