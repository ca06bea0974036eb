import type { Page } from '@playwright/test';
import { type Acpd, ask, script } from './support/acpd.ts';
import { box, button, card, expect, expectUsable, pickFromMenu, replies, send, test } from './support/fixtures.ts';

const heading = (page: Page) => page.getByRole('heading', { level: 1 });

/** A link like that of `acpd share`. */
async function linkTo(acpd: Acpd, sessionId: string, role = 'viewer'): Promise<string> {
  const { url } = await acpd.call<{ url: string }>('_acpd/share/create', { sessionId, role });
  return acpd.url + new URL(url).hash;
}

test('a link is made, opened, listed and revoked', async ({ acpd, page, session, other }) => {
  await acpd.newSession('Private');
  await send(page, 'echo so far');
  const dialog = await pickFromMenu(page, 'Share');
  await button(dialog, 'Create link').click();
  await expect(dialog.getByRole('listitem')).toContainText('Not opened yet');
  await expectUsable(page);

  await other.goto(await dialog.getByLabel('Link', { exact: true }).inputValue());
  await expect(replies(other)).toHaveText(['so far']);
  expect(other.url()).toBe(`${acpd.url}#session=${session}`);
  await expect(dialog.getByRole('listitem')).toContainText(/Chrome on \w+ · guest:/);
  await expect(dialog.getByLabel('Link', { exact: true })).toBeHidden();

  await button(dialog, 'Revoke').click();
  await expect(dialog.getByRole('listitem')).toHaveCount(0);
  await expect(heading(other)).toHaveText('This link has ended');
  await expectUsable(other);
});

test('a long list of links keeps Done in view, and a double tap revokes one @phone', async ({
  acpd,
  page,
  session,
}) => {
  for (let n = 0; n < 6; n++) await linkTo(acpd, session);
  const dialog = await pickFromMenu(page, 'Share');
  await expect(dialog.getByRole('listitem')).toHaveCount(6);
  await expect(button(dialog, 'Done')).toBeInViewport({ ratio: 0.99 });
  await expect(button(dialog, 'Revoke').first()).toBeEnabled();
  await dialog.getByRole('list').evaluate(async (list) => {
    const first = () => list.querySelector('button');
    await new Promise<void>((resolve) => {
      const observer = new MutationObserver(() => {
        if (list.children.length === 6 || first()?.disabled) return;
        observer.disconnect();
        first()?.click();
        resolve();
      });
      observer.observe(list, { childList: true, attributes: true, subtree: true });
      first()?.click();
    });
  });
  await expect(button(dialog, 'Revoke').first()).toBeEnabled();
  await expect(dialog.getByRole('listitem')).toHaveCount(5);
});

test('a guest has only controls that work, and the daemon refuses nothing that the console asks', async ({
  acpd,
  page,
}) => {
  const session = await acpd.newSession('Work');
  const secret = await acpd.newSession('Private');
  await page.goto(await linkTo(acpd, session, 'approver'));
  await expect(heading(page)).toHaveText('Work');
  expect(page.url()).not.toContain('code');
  await acpd.begin(session, script(ask({ toolCallId: 'a', title: 'Delete the cache' }), 'echo done'));
  await expect(card(page)).toContainText('Delete the cache');
  await expectUsable(page);
  await card(page).getByRole('button').first().click();
  await expect(replies(page).last()).toContainText('done');

  for (const absent of [page.getByRole('navigation'), page.getByRole('link'), box(page)])
    await expect(absent).toBeHidden();
  await button(page, 'Session menu').click();
  await expect(page.locator('.menu button')).toHaveText(['Details', 'Export', 'Leave']);
  await button(page, 'Export').click();
  await Promise.all([page.waitForEvent('download'), button(page, 'Download').click()]);
  for (const elsewhere of ['', '#new', `#session=${secret}`]) {
    await page.evaluate((hash) => (location.hash = hash), elsewhere);
    await page.waitForURL(`**/#session=${session}`);
  }
  await page.goto(acpd.url);
  await expect(heading(page)).toHaveText('Work');
  await expect(page.getByRole('alert')).toBeHidden();
  const { records } = await acpd.http<{ records: { kind: string }[] }>('GET', '/acpd/audit');
  expect(records.filter(({ kind }) => kind === 'refusal')).toEqual([]);
});

test('one browser keeps several links, and opens each again @desktop', async ({ acpd, page, other }) => {
  const links = new Map<string, string>();
  for (const title of ['First', 'Second']) links.set(title, await linkTo(acpd, await acpd.newSession(title)));
  for (const [title, link] of [...links, ...links]) {
    await page.goto(link);
    await expect(heading(page)).toHaveText(title);
    await expect(page.getByText('You are watching')).toBeVisible();
    await expect(page.getByRole('alert')).toBeHidden();
  }
  await other.goto(links.get('First') ?? '');
  await expect(other.getByRole('alert')).toContainText('used already');

  const dialog = await pickFromMenu(page, 'Leave');
  await expectUsable(page);
  await button(dialog, 'Leave').click();
  await expect(heading(page)).toHaveText('First');
  expect((await acpd.http<{ tokens: unknown[] }>('GET', '/acpd/tokens')).tokens).toHaveLength(1);
});

test('whoever is signed in tries a link without using it up @desktop', async ({ acpd, page, session, other }) => {
  const link = await linkTo(acpd, session);
  await page.goto(link);
  await expect(page.getByRole('alert')).toContainText('left unused');
  await expect(box(page)).toBeVisible();
  await other.goto(link);
  await expect(other.getByText('You are watching as a viewer')).toBeVisible();
});

test('what a browser calls itself stays text @desktop', async ({ acpd, page, session }) => {
  const code = new URLSearchParams(new URL(await linkTo(acpd, session)).hash.slice(1)).get('code');
  const headers = { 'Content-Type': 'application/json', 'User-Agent': '<img src=x onerror=alert(1)>' };
  await fetch(`${acpd.url}acpd/sign-in`, { method: 'POST', headers, body: JSON.stringify({ code }) });
  await expect((await pickFromMenu(page, 'Share')).getByRole('listitem')).toContainText(headers['User-Agent']);
});

test.describe(() => {
  test.use({ flags: '--permission-policy local-only' });
  test('only the roles that the policy allows are offered @desktop', async ({ acpd, page }) => {
    await page.goto(await acpd.link(await acpd.newSession()));
    const dialog = await pickFromMenu(page, 'Share');
    await expect(button(dialog, 'Create link')).toBeEnabled();
    await expect(dialog.getByLabel('They may').getByRole('option')).toHaveText(['Only watch']);
  });
});

test('signing out ends the links that this browser had opened as a guest @desktop', async ({ acpd, page }) => {
  await page.goto(await linkTo(acpd, await acpd.newSession('Shared')));
  await expect(page.getByText('You are watching')).toBeVisible();
  const [{ token }] = await page.evaluate(() => JSON.parse(localStorage['acpd:/:guest']));
  await page.goto(await acpd.link());
  await expect(button(page, 'Sign out')).toBeVisible();
  await acpd.http('GET', '/acpd/me', undefined, token);
  await button(page, 'Sign out').click();
  await expect(heading(page)).toHaveText('Sign in to acpd');
  await expect(acpd.http('GET', '/acpd/me', undefined, token)).rejects.toThrow('401');
});
