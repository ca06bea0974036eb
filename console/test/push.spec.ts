import { Acpd, ask, script } from './support/acpd.ts';
import { button, card, expect, expectUsable } from './support/fixtures.ts';
import { test as base, deliver, tap, TRUSTING, turnOn } from './support/push.ts';

const test = base.extend({
  acpd: async ({ service }, provide) => {
    const acpd = await Acpd.start(['--allow-push-origin', service.origin, '--notify-delay-ms', '0'], {}, 'https');
    await provide(acpd);
    await acpd.stop();
  },
});
test.use(TRUSTING);

test('a push has details only if asked, and opens its own request @phone', async ({ acpd, page, service }) => {
  const session = await acpd.newSession('A secret title');
  await page.goto(await acpd.link());
  await turnOn(page);
  await acpd.turn(session, 'echo secret');
  const plain = await service.next();
  expect(plain).toContain('has finished');
  expect(plain).not.toContain('secret');

  // The choice outlasts the credential that it was made with.
  await page.goto('about:blank');
  await page.goto(await acpd.link());
  await button(page, 'Notifications').click();
  await page.getByLabel('Include the session’s title').check();
  await expectUsable(page);
  await button(page, 'Save').click();
  await expect(page.getByRole('dialog')).toBeHidden();
  await page.goto('about:blank');
  await acpd.begin(session, script(`post ${ask({ title: 'the first' })}`, 'gate second', ask({ title: 'the second' })));
  expect(await service.next()).toContain('the first');
  acpd.openGate('second');
  const shown = await deliver(page, await service.next());
  expect(shown).toEqual({ title: 'A secret title', body: expect.stringMatching(/for an answer\nthe second$/) });
  await page.goto(await tap(page));
  await expect(card(page)).toContainText(/2 of 2.*the second/s);
});

test('on iOS a link is kept for the Home Screen, which has a storage of its own @phone', async ({
  acpd,
  page,
  other,
}) => {
  await page.addInitScript('navigator.standalone = false; delete window.PushManager');
  await other.addInitScript('navigator.standalone = true');
  await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
  await page.goto(await acpd.link());
  await button(page, 'Copy link').click();
  await expectUsable(page);
  await other.goto(acpd.url);
  await other.getByLabel('Paste your sign-in link').fill(await page.evaluate(() => navigator.clipboard.readText()));
  await button(other, 'Sign in').click();
  await expect(button(other, 'Notify me')).toBeVisible();

  await page.goto(await acpd.link());
  await button(page, 'Sign in here, without notifications').click();
  await button(page, 'Notify me').click();
  await expect(page.getByRole('dialog')).toContainText('only from the Home Screen');
});
