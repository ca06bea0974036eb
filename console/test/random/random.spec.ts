// Random actions, after which the person, the daemon, the agent and the screen must agree on what happened.
// SEEDS=200 runs that many seeds, and SEEDS=17-17 one. A seed fixes the actions, but not their timing.
import { test as base, type Page } from '@playwright/test';
import type { SessionDetails } from '../../src/api/wire.ts';
import { Acpd } from '../support/acpd.ts';
import { SIZES } from '../support/browser.ts';
import { box, button, card, expect, offline, watchForErrors } from '../support/fixtures.ts';
import { Dice } from './dice.ts';
import { EDITED, Person } from './person.ts';
import { historyOf, inLines, journalOf, screenOf } from './records.ts';

const ACTIONS = 16;
const QUICKLY = { intervals: [50, 100, 250] };
const [, first = '1', last] = /^(?:(\d+)-)?(\d+)$/.exec(process.env.SEEDS ?? '6') ?? [];
if (!last) throw new Error('SEEDS is a count, or a range such as 17-20.');

// One daemon and one tab serve many seeds.
const test = base.extend<object, { stage: { acpd: Acpd; page: Page } }>({
  stage: [
    async ({ browser }, provide) => {
      const acpd = await Acpd.start(['--max-pending-prompts-per-session', String(2 * ACTIONS)], { steering: true });
      const page = await browser.newPage();
      await page.goto(await acpd.link());
      await expect(page.getByText('No sessions yet')).toBeVisible();
      // The service worker lets the page reload while the network is down.
      await page.waitForFunction(() => navigator.serviceWorker.controller);
      await provide({ acpd, page });
      await page.close();
      await acpd.stop();
    },
    { scope: 'worker' },
  ],
});

const asSent = (text: string): string => text.replace(EDITED, '');

/** Rejects what is still asked, and says whether every turn has ended. */
async function windDown(acpd: Acpd, sessionId: string): Promise<boolean> {
  const { requests, prompts } = await acpd.call<SessionDetails>('_acpd/session/get', { sessionId });
  for (const { requestId } of requests) {
    const outcome = { outcome: 'selected', optionId: 'reject' };
    // The last tap may still be on its way, and be first.
    await acpd.call('session/permission', { sessionId, requestId, outcome }).catch(() => {});
  }
  return prompts.length === 0;
}

async function compare(acpd: Acpd, page: Page, person: Person, journalStart: number): Promise<void> {
  await page.waitForFunction(() => !Object.keys(localStorage).some((key) => key.includes('unsent')));
  for (const { id } of person.sessions) await expect.poll(() => windDown(acpd, id), QUICKLY).toBe(true);
  const journal = journalOf(acpd).slice(journalStart);
  const totals = { asked: 0, allowed: 0 };
  // The session on screen comes first, since opening it again would hide what it had got wrong.
  for (const session of new Set([person.current, ...person.sessions])) {
    const { admitted, ran, steered, removed, stopped, asked, allowed, rows } = await historyOf(acpd, session.id);
    expect(admitted.map(asSent), 'each message arrives once, in order').toEqual(session.sent);
    const left = session.sent.filter((text) => !removed.map(asSent).includes(text));
    const inTurn = (texts: string[]) => texts.filter((text) => !session.urgent.includes(text));
    expect(ran.map(asSent).toSorted()).toEqual(left.toSorted());
    expect(inTurn(ran.map(asSent))).toEqual(inTurn(left));
    expect(session.urgent).toEqual(expect.arrayContaining(steered.map(asSent)));
    expect(
      ran.filter((text) => session.edited.includes(text)),
      'a saved edit is what runs',
    ).toEqual([]);
    const heard = journal.filter(
      ({ method, params }) => method === 'session/prompt' && params?.sessionId === session.id,
    );
    expect(heard.map(({ params }) => params?.prompt?.at(-1)?.text)).toEqual(
      ran.filter((text) => !steered.includes(text)),
    );
    expect(stopped + removed.length, 'a tap ends one prompt').toBeLessThanOrEqual(
      session.taps.stop + session.taps.remove + session.taps.interrupt,
    );
    expect(allowed, 'a tap allows one request').toBeLessThanOrEqual(session.taps.allow);
    totals.asked += asked;
    totals.allowed += allowed;

    await person.open(session);
    await expect(box(page)).toHaveValue(session.draft);
    await expect(offline(page).or(card(page)).or(button(page, 'Stop')).or(page.locator('.queue'))).toHaveCount(0);
    if (!person.hasScrolled) await expect(button(page, 'Go to the end'), 'the view follows the end').toBeHidden();
    await expect.poll(() => screenOf(page), QUICKLY).toEqual({ rows: inLines(rows), removed });
  }
  const answers = journal.filter(({ method }) => !method);
  const allowing = answers.filter(({ result }) => result?.outcome?.optionId === 'allow');
  expect({ asked: answers.length, allowed: allowing.length }).toEqual(totals);
}

for (let seed = Number(first); seed <= Number(last); seed++) {
  test(`random actions, seed ${seed} @desktop`, async ({ stage: { acpd, page } }) => {
    const dice = new Dice(seed);
    const person = new Person(page, acpd, dice, [await acpd.newSession(), await acpd.newSession()]);
    const journalStart = journalOf(acpd).length;
    await page.setViewportSize(dice.pick(Object.values(SIZES)).viewport);
    try {
      await watchForErrors(page.context(), async () => {
        await person.open(person.current);
        await person.send();
        for (let n = 0; n < ACTIONS; n++) await person.act();
        await person.finish();
        await compare(acpd, page, person, journalStart);
      });
    } catch (error) {
      console.log(`Seed ${seed}:\n  ${person.steps.join('\n  ')}`);
      throw error;
    }
    for (const { id } of person.sessions) await acpd.call('session/delete', { sessionId: id });
  });
}
