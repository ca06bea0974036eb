// The main flows, in each browser of `driver.ts`.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test as base, expect } from '@playwright/test';
import { Acpd, ask, say, script, update } from '../support/acpd.ts';
import { Browser, type ENGINES, KEYS } from './driver.ts';

const BOX = '[aria-label=Message]';
/** Neither browser makes a window much narrower. It gets the layout of a phone. */
const NARROW = { width: 500, height: 760 };
const WIDE = { width: 1200, height: 800 };

const test = base.extend<{ acpd: Acpd; session: string }, { tab: Browser }>({
  // oxlint-disable-next-line no-empty-pattern
  tab: [({}, provide, { project }) => Browser.run(project.name as keyof typeof ENGINES, provide), { scope: 'worker' }],
  // Each daemon has a port of its own, so no test sees what another has stored in the browser.
  acpd: async ({ tab }, provide, info) => {
    const acpd = await Acpd.start();
    await tab.resize(NARROW);
    await provide(acpd);
    if (info.status !== 'passed') writeFileSync(info.outputPath('screen.png'), await tab.screenshot());
    await tab.goto('about:blank');
    await acpd.stop();
  },
  session: async ({ acpd, tab }, provide) => {
    const session = await acpd.newSession('Work');
    await tab.goto(await acpd.link(session));
    await shows(tab, BOX, ['']);
    await provide(session);
  },
});

const shows = (tab: Browser, selector: string, texts: (string | RegExp)[]): Promise<void> =>
  expect
    .poll(() => tab.texts(selector), { intervals: [50, 100, 250] })
    .toEqual(texts.map((text) => (typeof text === 'string' ? text : expect.stringMatching(text))));

const valueOf = (tab: Browser, selector: string) =>
  expect.poll(() => tab.evaluate((one) => document.querySelector<HTMLInputElement>(one)?.value, selector));

/** Whether all of the element is in the window, with nothing over its middle. */
const isInView = (tab: Browser, selector: string) =>
  expect.poll(() =>
    tab.evaluate((one) => {
      const element = document.querySelector(one);
      if (!element) return false;
      const { top, bottom, left, right } = element.getBoundingClientRect();
      const uppermost = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
      return top >= 0 && left >= 0 && bottom <= innerHeight && right <= innerWidth && element.contains(uppermost);
    }, selector),
  );

async function send(tab: Browser, text: string): Promise<void> {
  await tab.type(BOX, text);
  await tab.press('Send');
}

test('a person signs in, starts a session, prompts, and signs out', async ({ acpd, tab }) => {
  await tab.resize(WIDE);
  await tab.goto(acpd.url);
  await tab.type('[name=token]', acpd.daemon.token + KEYS.enter);
  await tab.press('New session');
  await tab.press('Start session');
  await tab.type(BOX, `echo one${KEYS.shiftEnter}`);
  await tab.type(BOX, 'two');
  await valueOf(tab, BOX).toBe('echo one\ntwo');
  await tab.press('Send');
  await shows(tab, '.message', [/^one\s+two$/]);
  await tab.reload();
  await shows(tab, '.bubble', ['echo one\ntwo']);
  await tab.press('Sign out');
  await shows(tab, 'h1', ['Sign in to acpd']);
  expect(await tab.evaluate(() => localStorage.getItem('acpd:/:token'))).toBeNull();
});

test('a reply is Markdown with coloured code, and HTML in it stays text', async ({ acpd, tab, session }) => {
  const html = '<img src=x onerror="document.title=1">';
  const wide = `| Path | What |\n|-|-|\n| ${'long/'.repeat(40)} | adds up |`;
  await acpd.turn(session, say(`${html}\n\n\`\`\`rust\nfn main() {}\n\`\`\`\n\n${wide}\n\n[x](javascript:alert(1))`));
  await shows(tab, '.message .hljs-keyword', ['fn']);
  await shows(tab, '.message .markdown > p:first-child', [html]);
  await shows(tab, '.message :is(img, a)', []);
  const overflow = () => [...document.querySelectorAll('html, .scroller')].map((it) => it.scrollWidth - it.clientWidth);
  expect(await tab.evaluate(overflow)).toEqual([0, 0]);
});

test('a long request keeps its command and answers in view, and is allowed', async ({ acpd, tab, session }) => {
  const content = [{ type: 'diff', path: '/a.txt', oldText: 'before\n', newText: 'after\n'.repeat(80) }];
  await acpd.begin(session, ask({ kind: 'execute', rawInput: { command: 'make', sandbox: false }, content }));
  for (const size of [NARROW, { width: 844, height: 480 }, WIDE]) {
    await tab.resize(size);
    for (const part of ['.command', '.more-below', '.usual-answers > :first-child', '.usual-answers > :nth-child(2)']) {
      await isInView(tab, `.request ${part}`).toBe(true);
    }
  }
  await shows(tab, '.request del', ['before']);
  await shows(tab, '.request', [/sandbox: false/]);
  await tab.press('Allow');
  await shows(tab, '.message', [/"optionId":"allow"/]);
  await shows(tab, '.request', []);
});

test('a form keeps to its schema, lasts through a reload, and is sent', async ({ acpd, tab, session }) => {
  const properties = {
    name: { type: 'string', title: 'Name', pattern: '^[a-z0-9-]+$' },
    day: { type: 'string', title: 'Day', format: 'date', default: '2030-01-02' },
    checks: { type: 'array', title: 'Checks', items: { type: 'string', enum: ['lint', 'test'] } },
  };
  const form = { mode: 'form', message: 'A branch', requestedSchema: { type: 'object', properties } };
  await acpd.begin(session, `request elicitation/create ${JSON.stringify(form)}`);
  await tab.type('.request input', 'fix-1!');
  await tab.press('test');
  await tab.press('Submit');
  await tab.reload();
  await valueOf(tab, '.request input').toBe('fix-1!');
  await tab.type('.request input', KEYS.backspace);
  await tab.press('Submit');
  await shows(tab, '.message', [/{"name":"fix-1","day":"2030-01-02","checks":\["test"\]}/]);
});

test('a queued prompt is removed, and a turn is stopped', async ({ acpd, tab, session }) => {
  for (const text of ['hang', 'echo second', 'echo third']) await send(tab, text);
  await shows(tab, '.queue-text', ['echo second', 'echo third']);
  await tab.press('Remove from the queue');
  await shows(tab, '.queue-text', ['echo third']);
  await tab.press('Stop');
  await shows(tab, '.message', ['third']);
  expect((await acpd.view(session)).promptCount).toBe(3);
});

test('a draft with an image outlives a reload, and is sent once after an outage', async ({ acpd, tab, session }) => {
  await tab.type(BOX, 'echo kept');
  await tab.type('[type=file]', join(import.meta.dirname, '../../static/assets/icon.png'));
  await shows(tab, '.attachments img', ['']);
  await tab.reload();
  await valueOf(tab, BOX).toBe('echo kept');
  await shows(tab, '.attachments img', ['']);
  acpd.relay.cut('down');
  await shows(tab, '.trouble', [/^Offline/]);
  await tab.press('Send');
  await acpd.turn(session, 'echo meanwhile');
  acpd.relay.flow = 'up';
  await shows(tab, '.message', ['meanwhile', 'kept']);
  await shows(tab, '.bubble img', ['']);
  expect((await acpd.view(session)).promptCount).toBe(2);
});

test('the view follows the end, and stands still while earlier pages load', async ({ acpd, tab, session }) => {
  const calls = `repeat 200 ${update('tool_call', { toolCallId: '$N', title: 'Step $N.', status: 'completed' })}`;
  await acpd.turn(session, script(calls, 'echo the end'));
  await shows(tab, '.message', ['the end']);
  await isInView(tab, '.message p').toBe(true);
  await tab.reload();
  await isInView(tab, '.message p').toBe(true);

  const before = await tab.evaluate(() => {
    document.querySelector('.scroller')?.scrollTo(0, 0);
    const first = document.querySelector('.row .fold-title');
    return { title: first?.textContent ?? '', top: first?.getBoundingClientRect().top ?? 0 };
  });
  await expect.poll(async () => (await tab.texts('.row .fold-title'))[0]).not.toBe(before.title);
  const topOf = (title: string) =>
    [...document.querySelectorAll('.row .fold-title')].find((it) => it.textContent === title)?.getBoundingClientRect()
      .top;
  expect(Math.abs(((await tab.evaluate(topOf, before.title)) ?? Infinity) - before.top)).toBeLessThan(2);
  await tab.press('Go to the end');
  await isInView(tab, '.message p').toBe(true);
});

test('the menu and its dialogs rename, share and delete a session', async ({ acpd, tab, session }) => {
  const pick = async (name: string): Promise<void> => {
    await tab.press('Session menu');
    await isInView(tab, '.menu').toBe(true);
    await tab.press(name);
    await isInView(tab, 'dialog').toBe(true);
  };
  await pick('Rename');
  await tab.keys(`renamed${KEYS.enter}`);
  await shows(tab, 'h1', ['renamed']);
  await expect.poll(() => tab.evaluate(() => document.activeElement?.ariaLabel)).toBe('Session menu');
  await pick('Share');
  await tab.press('Create link');
  await valueOf(tab, '[aria-label=Link]').toContain(session);
  await tab.press('Done');
  await pick('Delete');
  await tab.press('Delete');
  await shows(tab, '.entry', []);
  await expect(acpd.view(session)).rejects.toThrow();
});
