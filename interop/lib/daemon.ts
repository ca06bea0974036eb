// The daemon under test, as a real process in a sandbox.
import assert from 'node:assert/strict';
import { type ChildProcess, type ChildProcessByStdio, execFile, execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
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

/** Gives the address that a server prints, and `undefined` if it ends first. */
function address(server: ChildProcessByStdio<null, Readable, Readable>): Promise<string | undefined> {
  return new Promise((settled, failed) => {
    createInterface(server.stdout).on('line', (line) => {
      const url = line.match(/^acpd (?:hub )?listening on (\S+)/)?.[1];
      if (url) settled(url);
    });
    server.on('close', () => settled(undefined)).on('error', failed);
  });
}

export class Daemon {
  readonly token = 'interop-token-0123456789abcdef';
  readonly sandbox: Sandbox;
  /** `http://127.0.0.1:PORT`; it changes with each `start`. With `$THROUGH_HUB` it is `HUB/hosts/NAME`. */
  url = '';
  /** Its own address, also behind a hub. */
  ownUrl = '';
  /** All that it has written to stderr. */
  log = '';
  readonly #arguments: string[];
  #process?: ChildProcess;
  /** Resolves when no daemon holds its output any more, whichever process `acpd restart` has left serving. */
  #ended?: Promise<unknown>;
  #hub?: { process: ChildProcess; ended: Promise<unknown>; port: string };

  /** `args` follow `acpd serve`, as in `['--agent', 'qwen']` or `['--', SCRIPT_AGENT]`. */
  constructor(sandbox: Sandbox, args: string[]) {
    this.sandbox = sandbox;
    this.#arguments = args;
  }

  get env(): Record<string, string> {
    const hub: Record<string, string> = this.#hub ? { ACPD_URL: this.url } : {};
    return { ...this.sandbox.env, ACPD_TOKEN: this.token, ACPD_DATA_DIR: join(this.sandbox.root, 'data'), ...hub };
  }

  async start(): Promise<this> {
    const hub = process.env.THROUGH_HUB && (await this.#startHub());
    const child = this.#spawn('serve', '--port', '0', '--adopt-window-ms', '90000', ...this.#arguments);
    this.#process = child;
    this.#ended = once(child, 'close');
    this.url = this.ownUrl = (await address(child)) ?? assert.fail(`acpd did not start:\n${this.log}`);
    if (hub) await this.#join(hub);
    return this;
  }

  #spawn(...args: string[]): ChildProcessByStdio<null, Readable, Readable> {
    const { ACPD_URL: _, ...env } = this.env;
    const child = spawn(ACPD, args, { cwd: this.sandbox.workspace, env, stdio: ['ignore', 'pipe', 'pipe'] });
    child.stderr.setEncoding('utf8').on('data', (text) => (this.log += text));
    return child;
  }

  /** The hub starts and stops with the daemon, and keeps its port. */
  async #startHub(): Promise<string> {
    const data = join(this.sandbox.root, 'hub');
    const child = this.#spawn('hub', 'serve', '--port', this.#hub?.port ?? '0', '--data-dir', data);
    const ended = once(child, 'close');
    const url = (await address(child)) ?? assert.fail(`The hub did not start:\n${this.log}`);
    this.#hub = { process: child, ended, port: new URL(url).port };
    return url;
  }

  /** Each data directory is a host of its own. */
  async #join(hub: string): Promise<void> {
    const membership = join(this.env.ACPD_DATA_DIR, 'hub.json');
    if (!existsSync(membership)) {
      const code = await this.command('hub', 'invite', randomUUID(), '--url', hub);
      await this.owner('hub', 'join', hub, code.trim(), '--role', 'admin');
    }
    this.url = `${hub}/hosts/${JSON.parse(readFileSync(membership, 'utf8')).name}`;
    const headers = { authorization: `Bearer ${this.token}` };
    await eventually(async () => (await fetch(`${this.url}/acpd/me`, { headers })).ok);
  }

  /** Runs another `acpd` command against this daemon, and returns its stdout. */
  async command(...args: string[]): Promise<string> {
    return (await run(ACPD, args, { cwd: this.sandbox.workspace, env: this.env, ...PATIENCE })).stdout;
  }

  /** The same with no token, as the daemon's owner at its socket. */
  async owner(...args: string[]): Promise<string> {
    const { ACPD_URL: _, ...env } = { ...this.env, ACPD_TOKEN: '' } as Record<string, string>;
    return (await run(ACPD, args, { cwd: this.sandbox.workspace, env, ...PATIENCE })).stdout;
  }

  /** SIGTERM stops the agents too; after SIGKILL they wait for the next `start`. */
  async stop(signal: 'SIGTERM' | 'SIGKILL' = 'SIGTERM'): Promise<void> {
    this.#process?.kill(signal);
    await this.#ended;
    this.#hub?.process.kill(signal);
    await this.#hub?.ended;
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
