// axe on the screens that no other test passes through. The others call `expectUsable` where they stand.
import { say, script, update } from './support/acpd.ts';
import { box, button, expect, expectUsable, offline, pickFromMenu, replies, send, test } from './support/fixtures.ts';

test('the menu and its dialogs are usable @phone', async ({ acpd, page, session }) => {
  await acpd.turn(session, update('usage_update', { used: 10, size: 100, cost: { amount: 0.001, currency: 'USD' } }));
  await acpd.turn(session, update('usage_update', { used: 20, size: 100 }));
  await expect(page.getByText('20% context · <$0.01')).toBeVisible();
  await button(page, 'Session menu').click();
  await expectUsable(page);
  await page.keyboard.press('Escape');
  for (const name of ['Details', 'Fork', 'Export', 'Close', 'Delete']) {
    await expect(await pickFromMenu(page, name)).toBeVisible();
    await expectUsable(page);
    await page.keyboard.press('Escape');
  }
});

test('a session in trouble is usable @phone', async ({ acpd, page, session }) => {
  const code = say('```rust\n// Why.\nfn main() { let n = 1; println!("{n}"); }\n```');
  await send(page, script(code, update('notice', { severity: 'warning', title: 'Slow' }), 'fail -32603 It broke'));
  await expect(button(page, 'Send again')).toBeVisible();
  await expect(replies(page).locator('.hljs-keyword').first()).toBeVisible();
  await expectUsable(page);

  for (const text of ['hang', 'echo second', 'echo third']) await send(page, text);
  await expect(page.getByText('2 messages are queued')).toBeVisible();
  await expectUsable(page);

  acpd.relay.cut('down');
  await expect(offline(page)).toBeVisible();
  await send(page, 'echo unsent');
  await page.getByLabel('Model').selectOption('large');
  await expect(button(page, 'Dismiss')).toBeVisible();
  await expectUsable(page);
  await button(page, 'Discard').click();

  await acpd.call('_acpd/session/end', { sessionId: session });
  acpd.relay.flow = 'up';
  await expect(page.getByText('Not run')).toHaveCount(2);
  await expect(box(page)).toBeHidden();
  await expectUsable(page);

  await acpd.call('session/delete', { sessionId: session });
  await expect(page.getByRole('alert')).toContainText('deleted');
  await expectUsable(page);
});

test('the first screen is usable @desktop', async ({ acpd, page }) => {
  await page.goto(await acpd.link());
  await expect(page.getByText('No sessions yet')).toBeVisible();
  await expectUsable(page);
});
