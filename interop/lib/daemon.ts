// The daemon under test, as a real process in a sandbox.
import { type ChildProcess, execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import type { Sandbox } from './sandbox.ts';

const BIN_DIR = resolve(process.env.ACPD_BIN_DIR ?? join(import.meta.dirname, '../../target/debug'));
export const ACPD = join(BIN_DIR, 'acpd');
export const SCRIPT_AGENT = join(BIN_DIR, 'script-agent');

/** For a step that should be quick, on a busy machine. */
export const PATIENCE = { timeout: 90_000 };

export const run = promisify(execFile);

/** Polls for what no event announces. */
export async function eventually<T>(look: () => T | undefined | Promise<T | undefined>): Promise<T> {
  const signal = AbortSignal.timeout(PATIENCE.timeout);
  for (;;) {
    const found = await look();
    if (found) return found;
    await setTimeout(50, undefined, { signal });
  }
}

interface Process {
  pid: number;
  parent: number;
  command: string;
}

export function descendants(ancestor?: number): Process[] {
  const listing = execFileSync('ps', ['-A', '-o', 'pid=', '-o', 'ppid=', '-o', 'args='], { encoding: 'utf8' });
  const rows = [...listing.matchAll(/^ *(\d+) +(\d+) (.*)$/gm)];
  const all = rows.map(([, pid, parent, command]) => ({ pid: Number(pid), parent: Number(parent), command }));
  const under = (pid?: number): Process[] =>
    all.filter(({ parent }) => parent === pid).flatMap((child) => [child, ...under(child.pid)]);
  return under(ancestor);
}

export class Daemon {
  readonly token = 'interop-token-0123456789abcdef';
  readonly sandbox: Sandbox;
  /** `http://127.0.0.1:PORT`; it changes with each `start`. */
  url = '';
  /** All that it has written to stderr. */
  log = '';
  readonly #arguments: string[];
  #process?: ChildProcess;
  /** Resolves when no daemon holds its output any more, whichever process `acpd restart` has left serving. */
  #ended?: Promise<unknown>;

  /** `args` follow `acpd serve`, as in `['--agent', 'qwen']` or `['--', SCRIPT_AGENT]`. */
  constructor(sandbox: Sandbox, args: string[]) {
    this.sandbox = sandbox;
    this.#arguments = args;
  }

  get env(): Record<string, string> {
    return { ...this.sandbox.env, ACPD_TOKEN: this.token, ACPD_DATA_DIR: join(this.sandbox.root, 'data') };
  }

  async start(): Promise<this> {
    const args = ['serve', '--port', '0', '--adopt-window-ms', '90000', ...this.#arguments];
    const child = spawn(ACPD, args, { cwd: this.sandbox.workspace, env: this.env, stdio: ['ignore', 'pipe', 'pipe'] });
    this.#process = child;
    this.#ended = once(child, 'close');
    child.stderr.setEncoding('utf8').on('data', (text) => (this.log += text));
    this.url = await new Promise<string>((listening, failed) => {
      createInterface(child.stdout).on('line', (line) => {
        const url = line.match(/^acpd listening on (\S+)/)?.[1];
        if (url) listening(url);
      });
      this.#ended?.then(() => failed(new Error(`acpd did not start:\n${this.log}`)), failed);
    });
    return this;
  }

  /** Runs another `acpd` command against this daemon, and returns its stdout. */
  async command(...args: string[]): Promise<string> {
    return (await run(ACPD, args, { cwd: this.sandbox.workspace, env: this.env, ...PATIENCE })).stdout;
  }

  /** The same with no token, as the daemon's owner at its socket. */
  async owner(...args: string[]): Promise<string> {
    const env = { ...this.env, ACPD_TOKEN: '' };
    return (await run(ACPD, args, { cwd: this.sandbox.workspace, env, ...PATIENCE })).stdout;
  }

  /** SIGTERM stops the agents too; after SIGKILL they wait for the next `start`. */
  async stop(signal: 'SIGTERM' | 'SIGKILL' = 'SIGTERM'): Promise<void> {
    this.#process?.kill(signal);
    await this.#ended;
  }

  /** Its descendants: the keepers that it started, and what runs under them. */
  processes(): Process[] {
    return descendants(this.#process?.pid);
  }

  /** Kills every process under this daemon's keepers. */
  killAgents(): void {
    for (const { pid } of this.processes().filter(({ parent }) => parent !== this.#process?.pid)) {
      killIfAlive(pid);
    }
  }
}

/** A process in a list may have ended since, as a child does when its parent is killed. */
export function killIfAlive(pid: number): void {
  try {
    process.kill(pid, 'SIGKILL');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
  }
}
