// Times a fresh page, from the start of its navigation to the frame after the session's last message is in it; then
// how long after the end of a flood an open page shows it.
import { chromium } from '@playwright/test';
import { Acpd, update } from './support/acpd.ts';
import { LAUNCH, SIZES } from './support/browser.ts';

const EVENT_COUNTS = [1000, 1_000_000];
const ROUNDS = 9;
const FLOODS = ['flood 500000 64', 'mix 250000'];
const LAST_WORDS = 'That is all.';

/** Runs in the page. */
function reportWhenShown(words: string): void {
  const observer = new MutationObserver(() => {
    if (![...document.querySelectorAll('.message')].at(-1)?.textContent.includes(words)) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => console.log(`opened ${performance.now()}`)));
  });
  observer.observe(document, { childList: true, subtree: true });
}

const median = (times: number[]): number => times.toSorted((a, b) => a - b)[times.length >> 1];

const acpd = await Acpd.start();
const browser = await chromium.launch(LAUNCH);
try {
  const sessions = [];
  for (const count of EVENT_COUNTS) {
    const id = await acpd.newSession(`${count} events`);
    // Each step of `mix` is two events. Both sessions end at the same place in its cycle of sixteen.
    await acpd.turn(id, `mix ${count / 2} ${16 - ((count / 2) % 16)} ;; echo ${LAST_WORDS}`);
    sessions.push({ id, events: (await acpd.view(id)).lastEventId, times: [] as number[] });
  }
  // So that both are read from disk.
  await acpd.daemon.stop();
  await acpd.daemon.start();

  const context = await browser.newContext(SIZES.desktop);
  await context.addInitScript(reportWhenShown, LAST_WORDS);
  const first = await context.newPage();
  await first.goto(await acpd.link());
  await first.getByRole('link', { name: 'events' }).first().waitFor();
  await first.close();

  for (let round = 0; round < ROUNDS; round++) {
    for (const { id, times } of sessions) {
      const page = await context.newPage();
      const opened = page.waitForEvent('console', (message) => message.text().startsWith('opened '));
      await page.goto(`${acpd.url}#session=${id}`);
      times.push(Number((await opened).text().split(' ')[1]));
      await page.close();
    }
  }

  for (const { events, times } of sessions) {
    const [usual, cold] = [median(times), times[0]].map(Math.round);
    console.log(
      `${events.toLocaleString('en').padStart(9)} events: ${usual} ms (median of ${ROUNDS}; the first, ${cold} ms)`,
    );
  }
  const ratio = median(sessions[1].times) / median(sessions[0].times);
  console.log(`ratio ${ratio.toFixed(2)}`);
  if (ratio > 2) process.exitCode = 1;

  for (const flood of FLOODS) {
    const [id, page] = [await acpd.newSession(), await context.newPage()];
    await acpd.turn(id, 'echo Ready.');
    await page.goto(`${acpd.url}#session=${id}`);
    await page.locator('.message').waitFor();
    const shown = page.waitForEvent('console', { predicate: (line) => line.text().startsWith('opened '), timeout: 0 });
    await acpd.turn(
      id,
      `${flood} ;; ${update('tool_call', { toolCallId: 'last', title: 'Last' })} ;; echo ${LAST_WORDS}`,
    );
    const ended = performance.now();
    await shown;
    console.log(`${flood}: its end is shown after ${Math.round(performance.now() - ended)} ms`);
    await page.close();
  }
} finally {
  await browser.close();
  await acpd.stop();
}
