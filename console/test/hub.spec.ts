// The console of a hub, with real daemons as its hosts. Each host gives its first session the same id.
import { execFileSync } from 'node:child_process';
import type { Locator, Page } from '@playwright/test';
import { Acpd, ask, script } from './support/acpd.ts';
import { box, button, card, expect, expectUsable, pickFromMenu, prompts, replies, send } from './support/fixtures.ts';
import { Hub } from './support/hub.ts';
import { test as base, deliver, tap, TRUSTING, turnOn } from './support/push.ts';

const host = (): Promise<Acpd> => Acpd.start([], { sessionId: 'same-$N' });

const test = base.extend<{ hub: Hub; laptop: Acpd; build: Acpd }>({
  hub: async ({ service }, provide, info) => {
    const hub = await Hub.start(['--allow-push-origin', service.origin, '--notify-delay-ms', '0'], 'https');
    await provide(hub);
    await hub.stop();
    if (info.status !== 'passed') await info.attach('hub', { body: hub.log });
  },
  laptop: async ({ hub }, provide) => provide(await hub.add('laptop', host())),
  build: async ({ hub }, provide) => provide(await hub.add('build', host())),
});
test.use(TRUSTING);

const group = (page: Page, name: string): Locator => page.getByRole('list', { name }).getByRole('link');
const trouble = (page: Page): Locator => page.locator('.trouble');
const printed = async (acpd: Acpd, ...args: string[]): Promise<string> => (await acpd.daemon.owner(...args)).trim();
const toList = (page: Page): Promise<unknown> => page.evaluate(() => (location.hash = ''));

test('one live list has all hosts, and keeps apart two sessions with one id', async ({ hub, laptop, build, page }) => {
  const title = '<img src=x onerror=alert(1)> laptop';
  const [id, twin] = [await laptop.newSession('Fix the test'), await build.newSession(title)];
  expect(twin).toBe(id);
  await page.goto(await hub.link('ann'));
  await expect(group(page, 'Recent')).toContainText([title, 'Fix the test']);
  await expect(group(page, 'Recent').locator('.host')).toHaveText(['build', 'laptop']);
  await laptop.begin(id, script(ask({ title: 'On the laptop' }), 'echo allowed there'));
  await expect(group(page, 'Waiting for an answer').locator('.host')).toHaveText(['laptop']);
  await expect(page).toHaveTitle(/^\(1\) Waiting/);
  await expectUsable(page);

  await group(page, 'Recent').click();
  await box(page).fill('A draft for build');
  await expect(card(page)).toHaveCount(0);
  await toList(page);
  await group(page, 'Waiting for an answer').click();
  await expect(card(page)).toContainText('On the laptop');
  await expect(box(page)).toHaveValue('');
  await expectUsable(page);
  await card(page).locator('.button.primary').click();
  await expect(replies(page).last()).toContainText('allowed there');
  const download = page.waitForEvent('download');
  await button(await pickFromMenu(page, 'Export'), 'Download').click();
  expect(Buffer.concat(await (await (await download).createReadStream()).toArray()).toString()).toContain(
    'allowed there',
  );

  await toList(page);
  await page.getByRole('searchbox').fill('allowed there');
  await group(page, 'In conversations').filter({ hasText: 'Reply' }).click();
  await expect(page.locator('.row.found')).toContainText('allowed there');
  await toList(page);
  await page.getByRole('searchbox').clear();

  await page.goto(`${hub.url}/#session=${id}`);
  await page.getByRole('main').getByRole('link', { name: title }).click();
  await expect(box(page)).toHaveValue('A draft for build');
  await laptop.call('session/delete', { sessionId: id });
  await expect(page.locator('.sidebar .host')).toHaveText(['build']);
  await send(page, 'echo still here');
  await expect(replies(page)).toHaveText(['still here']);
  await page.goto(`${hub.url}/#session=${id}`);
  await expect(page).toHaveURL(/&host=build$/);
  await button(await pickFromMenu(page, 'Fork'), 'Fork').click();
  await page.getByRole('link', { name: `${title} (script-agent)` }).click();
  await expect(page).toHaveURL(`${hub.url}/#session=${id}&host=build`);
});

test('a session is begun on the chosen host, steered, undone and merged @phone', async ({ hub, build, page }) => {
  await hub.add('audit', host(), '--role', 'viewer').then((audit) => audit.newSession('Read only'));
  const vault = await hub.add('vault', Acpd.start([], { steering: true }));
  const sh = (steps: string) => execFileSync('sh', ['-ec', steps], { cwd: vault.daemon.sandbox.workspace }).toString();
  sh('git init -q -b main; git config user.name A; git config user.email a@a.test; git commit -qm a --allow-empty');
  await page.goto(await hub.link('ann'));
  await group(page, 'Recent').tap();
  await expect(page.getByText('You are watching as a viewer.')).toBeVisible();
  await toList(page);
  await page.getByRole('link', { name: 'New session' }).tap();
  await expect(page.getByLabel('Host').getByRole('option')).toHaveText(['build', 'vault']);
  await expect(page.getByLabel('Workspace')).toHaveValue(build.daemon.sandbox.workspace);
  await page.getByLabel('Host').selectOption('vault');
  await expect(page.getByLabel('Workspace')).toHaveValue(vault.daemon.sandbox.workspace);
  await page.getByRole('checkbox', { name: /worktree/ }).check();
  await expectUsable(page);
  await button(page, 'Start session').tap();

  await send(page, script('echo begun', 'gate go', 'run echo one >$CWD/made'));
  await expect(replies(page)).toContainText(['begun']);
  await box(page).fill('go left');
  await page.getByRole('radio', { name: 'Steer' }).tap();
  await button(page, 'Send').tap();
  await expect(page.getByText('Sent into the turn')).toBeVisible();
  vault.openGate('go');
  await page.getByRole('button', { name: /^Turn 1 changed 1 file/ }).waitFor();
  await button(page, 'Changes').tap();
  const review = page.getByRole('dialog', { name: 'Changes' });
  for (const [name, outcome] of Object.entries({ Undo: 'Undid', Redo: 'Redid', Merge: 'Merged into main' })) {
    await expect(review.locator('.review-line')).toHaveCount(name === 'Redo' ? 0 : 1);
    await button(page, `${name}…`).tap();
    await button(review, name).tap();
    await expect(review.getByRole('status')).toContainText(outcome);
  }
  expect(sh('cat made')).toBe('one\n');
});

test('an absent host is named, and all goes on when it is back', async ({ hub, laptop, build, page, other }) => {
  const id = await laptop.newSession('Work');
  await build.newSession('Other work');
  await other.goto(await printed(laptop, 'web', '--no-qr', '--session', id));
  await expect(box(other)).toBeVisible();
  await page.goto(`${await hub.link('ann')}&session=${id}&host=laptop`);
  await expect(box(page)).toBeVisible();
  await laptop.daemon.stop();
  await expect(trouble(page)).toHaveText(/^laptop is offline, last seen /);
  await expect(trouble(other)).toContainText('The host laptop is not connected to the hub');
  await send(page, 'echo kept for it');
  await expect(page.getByText('Will be sent when the connection returns')).toBeVisible();
  await page.reload();
  await expect(page.getByText('opens as soon as its host is connected')).toBeVisible();
  await expectUsable(page);
  await toList(page);
  await expect(page.locator('.host.offline')).toHaveText(['laptop · offline']);
  await expectUsable(page);

  // The message leaves by itself, and not for the session on screen, which has the same id.
  await page.getByRole('link', { name: 'Other work' }).click();
  await expect(box(page)).toBeVisible();
  await laptop.daemon.start();
  await expect(replies(other)).toHaveText(['kept for it']);
  await expect(page.locator('.host.offline')).toHaveCount(0);
  await expect(prompts(page)).toHaveCount(0);

  hub.relay.cut('up');
  await send(page, 'echo after a cut');
  await expect(replies(page)).toHaveText(['after a cut']);
  await hub.command('hub', 'revoke', 'build');
  await expect(trouble(page)).toContainText('You have no host named “build”');
  await expect(page.locator('.sidebar .host')).toHaveText(['laptop']);
});

test('links that share a session work beside a sign-in for other hosts @desktop', async ({
  hub,
  laptop,
  build,
  page,
  other,
}) => {
  const id = await laptop.newSession('On the laptop');
  await build.newSession('On build');
  await page.goto(`${await hub.link('ann', 'operator', 'laptop')}&session=${id}`);
  await button(await pickFromMenu(page, 'Share'), 'Create link').click();
  const made = await page.getByRole('textbox', { name: 'Link' }).inputValue();
  await page.keyboard.press('Escape');
  await box(page).fill('A draft');
  await page.goto(made);
  await expect(page.getByRole('alert')).toContainText('left unused');
  await expect(box(page)).toHaveValue('A draft');

  await other.goto(made);
  await expect(other.getByRole('heading', { name: 'On the laptop' })).toBeVisible();
  await other.goto(await printed(build, 'share', id));
  await expect(other.getByRole('heading', { name: 'On build' })).toBeVisible();
  await other.goto(made);
  await expect(other.getByRole('heading', { name: 'On the laptop' })).toBeVisible();

  await page.goto(await printed(build, 'share', id, '--role', 'approver'));
  await build.begin(id, script(ask({ title: 'Asked on build' }), 'echo allowed'));
  await card(page).locator('.button.primary').click();
  await expect(replies(page).last()).toContainText('allowed');
  await toList(page);
  await expect(page.locator('.sidebar .host')).toHaveText(['laptop']);
  await group(page, 'Recent').click();
  await expect(box(page)).toHaveValue('A draft');
});

test('a push names its host, and a tap opens the request there @phone', async ({
  hub,
  laptop,
  build,
  page,
  service,
}) => {
  const [id] = [await laptop.newSession('Not this one'), await build.newSession('A secret title')];
  await page.goto(await hub.link('ann'));
  await turnOn(page);
  await laptop.turn(id, 'echo secret');
  expect(JSON.parse(await service.next()).notification).toEqual({
    title: 'laptop',
    body: 'script-agent has finished',
    navigate: `${hub.url}/#session=${id}&host=laptop`,
    tag: `laptop/${id}`,
  });
  await button(page, 'Notifications').click();
  await page.getByLabel('Include the session’s title').check();
  await button(page, 'Save').click();
  await expect(page.getByRole('dialog')).toBeHidden();
  await page.goto('about:blank');
  await build.begin(id, script(`post ${ask({ title: 'the first' })}`, 'gate second', ask({ title: 'the second' })));
  expect(await service.next()).toContain('the first');
  build.openGate('second');
  const shown = await deliver(page, await service.next());
  expect(shown).toEqual({ title: 'build: A secret title', body: expect.stringMatching(/for an answer\nthe second$/) });
  await page.goto(await tap(page));
  await expect(card(page)).toContainText(/2 of 2.*the second/s);
});
