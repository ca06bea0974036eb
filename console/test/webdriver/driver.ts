// Firefox and WebKitGTK under their WebDriver servers, each with a scratch HOME. Playwright drives only its own builds.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from '@playwright/test';
import { freePort } from '../support/ports.ts';

const ELEMENT = 'element-6066-11e4-a52e-4f735466cecf';

export const ENGINES = {
  firefox: {
    program: 'geckodriver',
    capabilities: { 'moz:firefoxOptions': { args: ['-headless'] } },
  },
  webkit: {
    program: 'WebKitWebDriver',
    capabilities: {},
  },
};

export const KEYS = { enter: '\uE007', backspace: '\uE003', shiftEnter: '\uE008\uE007' };

async function request<T>(method: string, url: string, body?: object): Promise<T> {
  const response = await fetch(url, {
    method,
    headers: { 'Content-Type': 'application/json' },
    body: JSON.stringify(body),
  });
  const { value } = await response.json();
  if (!response.ok) throw new Error(`${value.error}: ${value.message}`);
  return value;
}

/** Repeats a step that the page may not be ready for. */
const patiently = (step: () => Promise<unknown>): Promise<void> =>
  expect(step).toPass({ intervals: [50, 100, 250], timeout: 60_000 });

export class Browser {
  readonly #url: string;

  constructor(url: string) {
    this.#url = url;
  }

  /** Runs a browser for as long as `use` takes. */
  static async run(engine: keyof typeof ENGINES, use: (browser: Browser) => Promise<void>): Promise<void> {
    const { program, capabilities } = ENGINES[engine];
    const [home, port] = [mkdtempSync(join(tmpdir(), 'acpd-browser-')), await freePort()];
    const { PATH, DISPLAY, XAUTHORITY } = process.env;
    const env = { PATH, DISPLAY, XAUTHORITY, HOME: home, TMPDIR: home, LANG: 'C.UTF-8' };
    const driver = spawn(program, [`--port=${port}`], { env, stdio: 'ignore' });
    const ended = once(driver, 'exit');
    try {
      const url = `http://127.0.0.1:${port}`;
      await patiently(() => request('GET', `${url}/status`));
      const wanted = { capabilities: { alwaysMatch: capabilities } };
      const { sessionId } = await request<{ sessionId: string }>('POST', `${url}/session`, wanted);
      await use(new Browser(`${url}/session/${sessionId}`));
      await request('DELETE', `${url}/session/${sessionId}`);
    } finally {
      driver.kill();
      await ended;
      rmSync(home, { recursive: true, force: true, maxRetries: 5 });
    }
  }

  goto(url: string): Promise<void> {
    return this.#post('url', { url });
  }

  reload(): Promise<void> {
    return this.#post('refresh');
  }

  resize(size: { width: number; height: number }): Promise<void> {
    return this.#post('window/rect', size);
  }

  async screenshot(): Promise<Buffer> {
    return Buffer.from(await request<string>('GET', `${this.#url}/screenshot`), 'base64');
  }

  /** The function runs in the page, and sees only its arguments. */
  evaluate<Args extends unknown[], T>(work: (...args: Args) => T, ...args: Args): Promise<Awaited<T>> {
    return this.#post('execute/sync', { script: `return (${work.toString()})(...arguments)`, args });
  }

  texts(selector: string): Promise<string[]> {
    return this.evaluate((all) => [...document.querySelectorAll(all)].map((it) => it.textContent.trim()), selector);
  }

  /** Clicks the one button or link with this label or text, once it takes clicks. A dialog hides all others. */
  press(name: string): Promise<void> {
    const find = (wanted: string) =>
      [...(document.querySelector('dialog[open]') ?? document).querySelectorAll('button, a, label')].find(
        (it) =>
          (it.getAttribute('aria-label') ?? it.textContent.trim()) === wanted &&
          it.checkVisibility() &&
          !it.matches(':disabled, [aria-disabled=true]'),
      );
    return patiently(async () => {
      const found = (await this.evaluate(find, name)) as unknown as Record<string, string> | null;
      if (!found) throw new Error(`Nothing to press is called “${name}”.`);
      await this.#post(`element/${found[ELEMENT]}/click`);
    });
  }

  /** For a file's input, the text is a path. */
  type(selector: string, text: string): Promise<void> {
    return patiently(async () => {
      const found = await this.#post<Record<string, string>>('element', { using: 'css selector', value: selector });
      await this.#post(`element/${found[ELEMENT]}/value`, { text });
    });
  }

  /** Types where the focus is. Unlike `type`, it leaves the caret and the selection to the page. */
  keys(text: string): Promise<void> {
    const actions = text.split('').flatMap((value) => ['keyDown', 'keyUp'].map((type) => ({ type, value })));
    return this.#post('actions', { actions: [{ type: 'key', id: 'keyboard', actions }] });
  }

  #post<T>(path: string, body: object = {}): Promise<T> {
    return request('POST', `${this.#url}/${path}`, body);
  }
}
