// Someone on a bad network who waits for nothing but a message box, and remembers what they did in each session.
import type { Page } from '@playwright/test';
import { type Acpd, script, update } from '../support/acpd.ts';
import { box, expect } from '../support/fixtures.ts';
import type { Dice } from './dice.ts';

/** Less than the time for which a button ignores taps after its target has changed. */
const FLURRY_MS = 300;
const LOOK_MS = 400;

const BUTTONS = {
  stop: '[aria-label="Stop"]',
  remove: '[aria-label="Remove from the queue"]',
  allow: '.usual-answers .primary',
};

/** The first of these that is on screen gets the tap. */
const TASTES = [['allow', 'remove', 'stop'], ['allow', 'stop'], ['remove', 'stop'], ['stop']] as const;

/** What the agent does after it has named the prompt. */
const TURNS: ((name: string) => string)[] = [
  () => 'end',
  () => 'pace 60 100',
  () => 'fail -32603 It broke',
  () => 'ask',
  () => script('post ask', 'post ask', 'post ask', 'collect'),
  (name) => script(`gate ${name}`, 'echo released'),
  (name) => script(`gate ${name}`, 'flood 2200 16'),
  (name) => `repeat 100 ${update('tool_call', { toolCallId: `${name}-$N`, title: `${name} step $N.` })}`,
];

/** What an edit puts in front of a prompt. */
export const EDITED = 'echo edited ;; ';

export interface Memory {
  id: string;
  sent: string[];
  /** Those of them that may pass others, as steers or interrupts. */
  urgent: string[];
  /** Those of them that the console said were edited. */
  edited: string[];
  draft: string;
  /** A double tap counts once. */
  taps: Record<keyof typeof BUTTONS | 'interrupt', number>;
}

export class Person {
  readonly sessions: Memory[];
  /** What was done, for the report of a failure. */
  readonly steps: string[] = [];
  current: Memory;
  /** Since the session on screen was opened. */
  hasScrolled = false;
  readonly #page: Page;
  readonly #acpd: Acpd;
  readonly #dice: Dice;
  readonly #gates: string[] = [];

  constructor(page: Page, acpd: Acpd, dice: Dice, ids: string[]) {
    [this.#page, this.#acpd, this.#dice] = [page, acpd, dice];
    this.sessions = ids.map((id) => ({
      id,
      sent: [],
      urgent: [],
      edited: [],
      draft: '',
      taps: { interrupt: 0, stop: 0, remove: 0, allow: 0 },
    }));
    this.current = this.sessions[0];
  }

  async act(): Promise<void> {
    const send = () => this.send();
    const tap = () => this.#tap();
    const network = () => this.#setNetwork(this.#dice.pick(['up', 'up', 'down', 'deaf'] as const));
    const others = [
      () => this.send('Steer'),
      () => this.send('Interrupt'),
      () => this.#edit(),
      () => this.#scroll(),
      () => this.#reload(),
      () => this.#switchSession(),
      () => this.#leaveDraft(),
      () => this.#letAgentGoOn(),
    ];
    await this.#dice.pick([send, send, send, tap, tap, tap, network, network, ...others])();
  }

  async send(way?: 'Steer' | 'Interrupt'): Promise<void> {
    const name = `${this.current.id.slice(0, 8)}-${this.steps.length}`;
    // The agent repeats a steer, and the screen would take a script for Markdown.
    const text = script(`echo ${name}`, way === 'Steer' ? 'end' : this.#dice.pick(TURNS)(name));
    const twice = this.#dice.below(2) === 0;
    this.steps.push(`${way ?? 'send'}${twice ? ' with a double tap' : ''}: ${text}`);
    await this.#type(text);
    if (way && (await this.#choose(way))) {
      this.current.urgent.push(text);
      if (way === 'Interrupt') this.current.taps.interrupt++;
    }
    await this.#press('[aria-label="Send"]', twice);
    this.current.sent.push(text);
    this.current.draft = '';
    this.#gates.push(name);
  }

  async open(session: Memory): Promise<void> {
    if (session !== this.current) this.hasScrolled = false;
    this.current = session;
    await this.#page.evaluate(async (hash) => {
      if (location.hash === hash) return;
      location.hash = hash;
      await new Promise((changed) => addEventListener('hashchange', changed, { once: true }));
    }, `#session=${session.id}`);
  }

  /** Takes away all that keeps a turn from ending, except its requests. */
  async finish(): Promise<void> {
    await this.#restoreNetwork();
    this.#letAgentGoOn();
  }

  async #type(text: string): Promise<void> {
    if (!(await box(this.#page).isVisible())) await this.#restoreNetwork();
    await box(this.#page).fill(text);
  }

  /** Says whether a turn was running, and so there was a choice. */
  async #choose(way: string): Promise<boolean> {
    const choice = `.ways input[value=${way.toLowerCase()}]`;
    await this.#lookFor(choice);
    return this.#press(choice, false);
  }

  async #lookFor(selector: string, state: 'visible' | 'hidden' = 'visible'): Promise<boolean> {
    const ready = `${selector}:not(:disabled, [aria-disabled=true])`;
    return this.#page.waitForSelector(ready, { state, timeout: 2 * LOOK_MS }).then(
      () => true,
      () => false,
    );
  }

  /** An edit that cannot be saved stays open. */
  async #edit(): Promise<void> {
    const [pencil, editor] = ['.queue [aria-label=Edit]', '.queue-editor textarea'];
    this.steps.push('edit a queued prompt');
    if (await this.#page.locator(pencil).count()) await this.#lookFor(pencil);
    if (!(await this.#press(pencil, false)) || !(await this.#lookFor(editor))) return;
    const text = (await this.#page.locator(editor).inputValue()).replace(EDITED, '');
    await this.#page.locator(editor).fill(EDITED + text);
    await this.#press('.queue-editor [type=submit]', false);
    if (await this.#lookFor(editor, 'hidden')) this.current.edited.push(text);
  }

  async #leaveDraft(): Promise<void> {
    this.current.draft = `draft ${this.steps.length}`;
    this.steps.push('leave a draft');
    await this.#type(this.current.draft);
  }

  async #tap(): Promise<void> {
    const wanted = this.#dice.pick(TASTES);
    const twice = this.#dice.below(3) > 0;
    // A person looks for a moment. Which buttons come in that time is part of the chance.
    await this.#page.waitForSelector(BUTTONS.stop, { timeout: LOOK_MS }).catch(() => {});
    const counts = await Promise.all(wanted.map((name) => this.#page.locator(BUTTONS[name]).count()));
    const name = wanted.find((_, n) => counts[n] > 0);
    this.steps.push(`${twice ? 'double tap' : 'tap'} ${name ?? 'nothing'}`);
    if (!name) return;
    await this.#lookFor(BUTTONS[name]);
    if (await this.#press(BUTTONS[name], twice)) this.current.taps[name]++;
  }

  /** The second tap of two may come at any moment, so it comes whenever the screen changes. */
  #press(selector: string, twice: boolean): Promise<boolean> {
    return this.#page.evaluate(
      async ([target, flurryMs]) => {
        const tap = () => document.querySelector<HTMLElement>(target)?.click();
        if (!document.querySelector(target)) return false;
        const end = performance.now() + flurryMs;
        const observer = new MutationObserver(() => performance.now() < end && tap());
        observer.observe(document.body, { childList: true, attributes: true, subtree: true });
        tap();
        await new Promise((resolve) => setTimeout(resolve, flurryMs));
        observer.disconnect();
        return true;
      },
      [selector, twice ? FLURRY_MS : 0] as const,
    );
  }

  async #scroll(): Promise<void> {
    const share = this.#dice.pick([0, 0, 0.5, 1]);
    this.steps.push(`scroll to ${share}`);
    this.hasScrolled = true;
    await this.#page.evaluate((part) => {
      const log = document.querySelector('[role=log]');
      log?.scrollTo(0, part * log.scrollHeight);
    }, share);
  }

  async #setNetwork(flow: Acpd['relay']['flow']): Promise<void> {
    this.steps.push(`network: ${flow}`);
    if (flow === 'deaf') this.#acpd.relay.flow = flow;
    else this.#acpd.relay.cut(flow);
    // A browser says so, which spares the wait for the console's next attempt.
    if (flow === 'up') await this.#page.evaluate(() => dispatchEvent(new Event('online')));
  }

  async #restoreNetwork(): Promise<void> {
    if (this.#acpd.relay.flow !== 'up') await this.#setNetwork('up');
  }

  async #reload(): Promise<void> {
    // With no answer and no refusal, a browser waits for the page for minutes.
    if (this.#acpd.relay.flow === 'deaf') await this.#setNetwork('down');
    this.steps.push('reload');
    this.hasScrolled = false;
    await this.#page.reload();
    await expect(this.#page.getByRole('main')).toBeAttached();
  }

  async #switchSession(): Promise<void> {
    this.steps.push('switch session');
    await this.open(this.#dice.pick(this.sessions.filter((session) => session !== this.current)));
  }

  #letAgentGoOn(): void {
    this.steps.push('open the gates');
    for (const gate of this.#gates.splice(0)) this.#acpd.openGate(gate);
  }
}
