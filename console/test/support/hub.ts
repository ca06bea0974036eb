// A real hub, behind a relay that browsers and hosts both go through.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { ACPD, PATIENCE, run } from '../../../interop/lib/daemon.ts';
import { Sandbox } from '../../../interop/lib/sandbox.ts';
import type { Acpd } from './acpd.ts';
import { Relay, selfSigned } from './relay.ts';

export class Hub {
  readonly relay: Relay;
  url = '';
  log = '';
  readonly #sandbox: Sandbox;
  readonly #hosts: Acpd[] = [];
  #port = 0;
  #process?: ChildProcess;
  #ended?: Promise<unknown>;

  private constructor(sandbox: Sandbox, scheme: string) {
    this.#sandbox = sandbox;
    this.relay = new Relay(() => this.#port, scheme === 'https' ? selfSigned(sandbox.root) : undefined);
  }

  static async start(flags: string[] = [], scheme = 'http'): Promise<Hub> {
    const hub = new Hub(await Sandbox.create(), scheme);
    hub.url = `${scheme}://127.0.0.1:${await hub.relay.listen()}`;
    const args = ['hub', 'serve', '--port', '0', '--public-url', hub.url, ...flags];
    const child = spawn(ACPD, args, { env: hub.#env, stdio: ['ignore', 'pipe', 'pipe'] });
    [hub.#process, hub.#ended] = [child, once(child, 'close')];
    child.stderr.setEncoding('utf8').on('data', (text) => (hub.log += text));
    const failed = hub.#ended.then(() => [`The hub did not start:\n${hub.log}`]);
    const [line] = await Promise.race([once(createInterface(child.stdout), 'line'), failed]);
    hub.#port = Number(/^acpd hub listening on .*:(\d+)$/.exec(line)?.[1]);
    if (!hub.#port) throw new Error(line);
    return hub;
  }

  get #env(): Record<string, string> {
    return { ...this.#sandbox.env, ACPD_DATA_DIR: join(this.#sandbox.root, 'data') };
  }

  /** Runs an `acpd` command on the hub's server. */
  async command(...args: string[]): Promise<string> {
    return (await run(ACPD, args, { env: this.#env, ...PATIENCE })).stdout.trim();
  }

  /** The daemon joins as its owner would have it do, and stops with the hub. */
  async add(name: string, starting: Promise<Acpd>, ...flags: string[]): Promise<Acpd> {
    const host = await starting;
    this.#hosts.push(host);
    const trust = this.url.startsWith('https') ? ['--ca-cert', join(this.#sandbox.root, 'cert.pem')] : [];
    await host.daemon.owner('hub', 'join', this.url, await this.command('hub', 'invite', name), ...trust, ...flags);
    return host;
  }

  /** A sign-in link for a new person. With no `hosts` they may use all. */
  async link(name: string, role = 'operator', ...hosts: string[]): Promise<string> {
    const token = await this.command('token', 'create', name, '--role', role, ...hosts.map((it) => `--host=${it}`));
    // For a public address on loopback, the command gives the hub's own port instead.
    return `${this.url}/${new URL(await this.command('web', '--no-qr', '--token', token)).hash}`;
  }

  async stop(): Promise<void> {
    await Promise.all(this.#hosts.map((host) => host.stop()));
    this.relay.close();
    this.#process?.kill();
    await this.#ended;
    this.#sandbox.remove();
  }
}
