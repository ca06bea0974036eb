import { AxeBuilder } from '@axe-core/playwright';
import {
  test as base,
  type BrowserContext,
  type ConsoleMessage,
  expect,
  type Locator,
  type Page,
  type WebError,
} from '@playwright/test';
import { Acpd } from './acpd.ts';

export { expect };

interface Fixtures {
  /** For `acpd serve`. */
  flags: string;
  /** Added to the scripted agent's configuration. */
  agent: object;
  acpd: Acpd;
  /** A new session, open in `page` under the shared token. */
  session: string;
  /** A page in another browser. */
  other: Page;
}

/** An uncaught error, or anything that the Content-Security-Policy had to stop, fails the test. */
export async function watchForErrors(context: BrowserContext, run: () => Promise<void>): Promise<void> {
  const errors: string[] = [];
  const onError = (error: WebError) => errors.push(String(error.error().stack));
  const onMessage = (said: ConsoleMessage) =>
    said.text().includes('Content Security Policy') && errors.push(said.text());
  context.on('weberror', onError).on('console', onMessage);
  await run();
  context.off('weberror', onError).off('console', onMessage);
  expect(errors).toEqual([]);
}

export const test = base.extend<Fixtures>({
  flags: ['', { option: true }],
  agent: [{}, { option: true }],
  acpd: async ({ flags, agent }, provide, info) => {
    const acpd = await Acpd.start(flags.split(' ').filter(Boolean), agent);
    await provide(acpd);
    await acpd.stop();
    if (info.status !== 'passed') await info.attach('daemon', { body: acpd.daemon.log });
  },
  context: ({ context }, provide) => watchForErrors(context, () => provide(context)),
  other: async ({ browser }, provide) => {
    const context = await browser.newContext();
    await watchForErrors(context, async () => provide(await context.newPage()));
    await context.close();
  },
  session: async ({ acpd, page }, provide) => {
    const session = await acpd.newSession('Work');
    await page.goto(await acpd.link(session));
    await expect(box(page)).toBeVisible();
    await provide(session);
  },
});

export const box = (page: Page): Locator => page.getByRole('textbox', { name: 'Message', exact: true });
export const button = (scope: Page | Locator, name: string): Locator =>
  scope.getByRole('button', { name, exact: true });
export const replies = (page: Page): Locator => page.locator('.message');
export const prompts = (page: Page): Locator => page.locator('.bubble');
export const queued = (page: Page): Locator => page.locator('.queue-text');
export const card = (page: Page): Locator => page.getByRole('region', { name: /asks|question/ });
export const offline = (page: Page): Locator => page.getByText('Offline. Reconnecting');

export async function send(page: Page, text: string): Promise<void> {
  await box(page).fill(text);
  await box(page).press('Control+Enter');
}

export async function pickFromMenu(page: Page, name: string): Promise<Locator> {
  await button(page, 'Session menu').click();
  await button(page, name).click();
  return page.getByRole('dialog');
}

/** No serious finding from axe in either theme, and no sideways scroll. */
export async function expectUsable(page: Page): Promise<void> {
  for (const colorScheme of ['light', 'dark'] as const) {
    await page.emulateMedia({ colorScheme, reducedMotion: 'reduce' });
    const axe = new AxeBuilder({ page }).setLegacyMode();
    const { violations } = await (colorScheme === 'dark' ? axe.withRules('color-contrast') : axe).analyze();
    const serious = violations.filter(({ impact }) => impact === 'serious' || impact === 'critical');
    expect(serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${colorScheme} ${id}: ${html}`))).toEqual([]);
  }
  const tooWide = await page
    .locator('html, body, main, .scroller, .dock, .request-body, .entries, dialog')
    .evaluateAll((boxes) =>
      boxes.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.className || it.tagName),
    );
  expect(tooWide).toEqual([]);
}
