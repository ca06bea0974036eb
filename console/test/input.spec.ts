// What a person typed is never lost, doubled, or run as someone else.
import type { Locator, Page } from '@playwright/test';
import { box, button, expect, offline, pickFromMenu, prompts, replies, send, test } from './support/fixtures.ts';

const queue = (page: Page): Locator => page.getByRole('list', { name: 'Queue' }).getByRole('listitem');
const credential = (page: Page): Promise<string> => page.evaluate(() => JSON.parse(localStorage['acpd:/:token']));

/** Pastes a picture of noise, which does not compress. With `thenSend`, Send follows in the same instant. */
function pasteNoise(page: Page, side: number, thenSend = false): Promise<void> {
  return box(page).evaluate(
    async (target, options) => {
      const canvas = new OffscreenCanvas(options.side, options.side);
      const pixels = new ImageData(options.side, options.side);
      for (let n = 0; n < pixels.data.length; n++) pixels.data[n] = n % 4 === 3 ? 255 : Math.random() * 256;
      canvas.getContext('2d')?.putImageData(pixels, 0, 0);
      const clipboardData = new DataTransfer();
      clipboardData.items.add(new File([await canvas.convertToBlob()], 'noise.png', { type: 'image/png' }));
      target.dispatchEvent(new ClipboardEvent('paste', { clipboardData, bubbles: true }));
      if (options.thenSend) document.querySelector<HTMLElement>('.send')?.click();
    },
    { side, thenSend },
  );
}

/** Taps a button, and again at the instant that the queue has become shorter. */
async function tapTwice(page: Page, label: string): Promise<void> {
  await expect(button(page, label).first()).toBeEnabled();
  await page.evaluate(async (name) => {
    const tap = () => document.querySelector<HTMLElement>(`[aria-label="${name}"]`)?.click();
    const count = () => document.querySelectorAll('.queue li').length;
    const before = count();
    await new Promise<void>((resolve) => {
      const observer = new MutationObserver(() => {
        if (count() === before) return;
        observer.disconnect();
        tap();
        resolve();
      });
      observer.observe(document.body, { childList: true, subtree: true });
      tap();
    });
  }, label);
}

test('what a revoked person typed does not pass to the next @desktop', async ({ acpd, page }) => {
  const session = await acpd.newSession('Secret title');
  await page.goto(await acpd.link(session, await acpd.tokenFor('ada', 'operator')));
  await acpd.begin(session, 'ask');
  await expect(page.locator('[aria-live=polite]')).toContainText('Secret title');
  await expect(box(page)).toBeVisible();
  acpd.relay.cut('down');
  await expect(offline(page)).toBeVisible();
  await send(page, 'echo from ada');
  await box(page).fill('her draft');
  await acpd.http('DELETE', '/acpd/tokens/ada');
  await acpd.call('_acpd/session/cancel', { sessionId: session });
  acpd.relay.flow = 'up';
  await expect(page.getByText('access was revoked')).toBeVisible();
  await expect(page.locator('body')).not.toContainText('Secret title');

  await page.getByLabel('token').fill(await acpd.tokenFor('bob', 'operator'));
  await button(page, 'Sign in').click();
  await expect(box(page)).toBeEmpty();
  await send(page, 'echo from bob');
  await expect(replies(page).last()).toHaveText('from bob');
  await expect(prompts(page)).toHaveText(['ask', 'echo from bob']);
});

test('a second link ends the first credential, and keeps a draft only for the same person @desktop', async ({
  acpd,
  page,
  session,
}) => {
  await box(page).fill('mine');
  const first = await credential(page);
  await page.goto(await acpd.link(session));
  await expect(() => expect(acpd.http('GET', '/acpd/me', undefined, first)).rejects.toThrow('401')).toPass();
  await expect(box(page)).toHaveValue('mine');

  await page.goto(await acpd.link(session, await acpd.tokenFor('bob', 'operator')));
  await expect(page.getByText('bob · operator')).toBeVisible();
  await expect(box(page)).toBeEmpty();
});

test('a pasted link opens its session, and an error shows code as code @phone', async ({ acpd, page }) => {
  await page.goto(acpd.url);
  await page.getByLabel('token').fill(`${acpd.url}#code=0123`);
  await button(page, 'Sign in').click();
  await expect(page.getByRole('alert').locator('code').first()).toHaveText('acpd web');
  await page.getByLabel('token').fill(await acpd.link(await acpd.newSession('Named')));
  await button(page, 'Sign in').click();
  await expect(page.getByRole('heading', { name: 'Named' })).toBeVisible();
});

test('a double tap stops one turn, and removes one prompt @phone', async ({ acpd, page, session }) => {
  for (const text of ['hang', 'gate second ;; echo second', 'echo third', 'echo fourth', 'echo fifth']) {
    await send(page, text);
  }
  await expect(page.getByText('4 messages are queued')).toBeVisible();
  await tapTwice(page, 'Stop');
  await tapTwice(page, 'Remove from the queue');
  acpd.openGate('second');
  await expect(replies(page)).toHaveText(['second', 'fourth', 'fifth']);
  expect((await acpd.view(session)).promptCount).toBe(5);
});

for (const [pace, wait] of [
  ['long', 'gate go ;; '],
  ['short', ''],
]) {
  test(`a message whose ${pace} turn fails out of sight is not also unsent @desktop`, async ({
    acpd,
    page,
    session,
  }) => {
    await acpd.newSession('Elsewhere');
    await expect(page.getByRole('link', { name: 'Elsewhere' })).toBeVisible();
    acpd.relay.cut('down');
    await expect(offline(page)).toBeVisible();
    await send(page, `${wait}fail -32603 It broke`);
    await page.getByRole('link', { name: 'Elsewhere' }).click();
    acpd.relay.flow = 'up';
    await page.waitForFunction(() => !Object.keys(localStorage).some((key) => key.includes('unsent')));
    acpd.openGate('go');
    await page.getByRole('link', { name: /^Work/ }).click();
    await expect(page.locator('.row')).toHaveText([/fail -32603/, 'It broke']);
    expect((await acpd.view(session)).promptCount).toBe(1);
  });
}

test.describe(() => {
  test.use({ flags: '--max-pending-prompts-per-session 1' });
  test('a message that the daemon refuses is kept, and can be tried again @desktop', async ({
    acpd,
    page,
    session,
  }) => {
    await acpd.begin(session, 'gate go');
    await send(page, 'echo patient');
    await expect(page.getByRole('alert')).toContainText('Not sent');
    acpd.openGate('go');
    await expect(button(page, 'Stop')).toBeHidden();
    await page.reload();
    await button(page, 'Retry').click();
    await expect(replies(page)).toHaveText(['patient']);
  });
});

test('Send waits for a photo that is still being read @desktop', async ({ acpd, page, session }) => {
  await box(page).fill('echo seen');
  await pasteNoise(page, 200, true);
  await expect(replies(page)).toHaveText(['seen']);
  await expect(prompts(page).getByRole('img')).toHaveCount(1);
  expect((await acpd.view(session)).promptCount).toBe(1);
});

test('an unsent message with large images outlives its tab, and stays one message @desktop', async ({
  acpd,
  page,
  context,
  session,
}) => {
  for (const count of [1, 2]) {
    await pasteNoise(page, 900);
    await expect(button(page, 'Remove image')).toHaveCount(count);
  }
  await page.reload();
  await expect(page.locator('.attachments img')).toHaveCount(2);
  acpd.relay.cut('down');
  await expect(offline(page)).toBeVisible();
  await send(page, 'echo kept');
  await page.close();

  acpd.relay.flow = 'up';
  const next = await context.newPage();
  await next.goto(`${acpd.url}#session=${session}`);
  for (const reload of [false, true]) {
    if (reload) await next.reload();
    await expect(replies(next)).toHaveText(['kept']);
    await expect(prompts(next).getByRole('img')).toHaveCount(2);
    await expect(prompts(next)).toHaveText(['echo kept']);
  }
});

test('a draft and an unsent message from an earlier version are kept @desktop', async ({ page, session }) => {
  await page.evaluate((sessionId) => {
    localStorage[`acpd:/:draft:${sessionId}`] = '"old draft"';
    const blocks = [{ type: 'text', text: 'echo old message' }];
    sessionStorage['acpd:/:outbox'] = JSON.stringify([{ key: 'k', sessionId, blocks }]);
  }, session);
  await page.reload();
  await expect(box(page)).toHaveValue('old draft');
  await expect(replies(page)).toHaveText(['old message']);
});

test('a queued prompt shows as not run once its session is closed @phone', async ({ acpd, page, session }) => {
  await send(page, 'hang');
  await send(page, 'echo never');
  await expect(queue(page)).toHaveCount(1);
  await acpd.call('_acpd/session/end', { sessionId: session });
  for (const reload of [false, true]) {
    if (reload) await page.reload();
    await expect(page.locator('.skipped')).toHaveText('echo neverNot run');
  }
});

test.describe(() => {
  test.use({ agent: { on: { 'session/fork': 'gate fork' } } });
  test('a cancelled fork does not take over the screen, and is told apart @desktop', async ({
    acpd,
    page,
    session,
  }) => {
    // The agent is asked to fork only a session that has had a prompt.
    await acpd.turn(session, 'end');
    const dialog = await pickFromMenu(page, 'Fork');
    await button(dialog, 'Fork').click();
    await button(dialog, 'Cancel').click();
    await expect(button(page, 'Session menu')).toBeFocused();
    acpd.openGate('fork');
    await expect(page.getByRole('link', { name: 'Fork of Work' })).toBeVisible();
    await send(page, 'echo still here');
    await expect(replies(page)).toHaveText(['still here']);
    expect(page.url()).toContain(session);
  });
});

test('Enter sends on a desktop @desktop', async ({ acpd, page, session }) => {
  await box(page).pressSequentially('echo sent\n');
  await expect(replies(page)).toHaveText(['sent']);
  expect((await acpd.view(session)).promptCount).toBe(1);
});

test('Enter starts a line on a phone, and a command shows what it takes @phone', async ({ acpd, page, session }) => {
  const availableCommands = [{ name: 'review', description: 'Reviews', input: { hint: '<branch>' } }];
  await acpd.turn(
    session,
    `update ${JSON.stringify({ sessionUpdate: 'available_commands_update', availableCommands })}`,
  );
  await box(page).pressSequentially('one\ntwo');
  await expect(box(page)).toHaveValue('one\ntwo');
  await box(page).fill('/rev');
  await page.getByRole('option', { name: '<branch>' }).click();
  await expect(page.locator('.command-hint')).toHaveText('/review <branch>');
});

test('the focus stays in the session after an answer @desktop', async ({ acpd, page, session }) => {
  await acpd.begin(session, 'ask');
  await button(page, 'Allow').click();
  await expect(page.getByRole('log')).toBeFocused();
});
