import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, afterEach, before } from 'node:test';
import type { AgentName } from '../lib/agents.ts';
import { Daemon, PATIENCE } from '../lib/daemon.ts';
import { acpUrl, Peer, type Transport } from '../lib/peer.ts';
import { Sandbox } from '../lib/sandbox.ts';

/** A daemon for the tests of the enclosing suite. */
export class Stage {
  daemon!: Daemon;
  readonly #peers: Peer[] = [];

  constructor(agents: AgentName | AgentName[], args?: string[], prepare?: (sandbox: Sandbox) => void) {
    const all = [agents].flat();
    before(async () => {
      this.daemon = new Daemon(await Sandbox.create(...all), args ?? all.flatMap((agent) => ['--agent', agent]));
      prepare?.(this.daemon.sandbox);
      await this.daemon.start();
    }, PATIENCE);
    afterEach((context) => {
      for (const peer of this.#peers.splice(0)) peer.close();
      if (!('passed' in context && context.passed)) console.error(this.daemon.log);
    });
    after(() => this.daemon.stop().finally(() => this.daemon.sandbox.remove()), PATIENCE);
  }

  get cwd(): string {
    return this.daemon.sandbox.workspace;
  }

  async open(subdirectory = ''): Promise<[Peer, string]> {
    const cwd = join(this.cwd, subdirectory);
    mkdirSync(cwd, { recursive: true });
    const peer = await this.connect('http');
    return [peer, await peer.create(cwd)];
  }

  async join(session: string): Promise<Peer> {
    const peer = await this.connect('ws');
    await peer.load(session, this.cwd);
    return peer;
  }

  file(name: string): string | undefined {
    const path = join(this.cwd, name);
    return existsSync(path) ? readFileSync(path, 'utf8') : undefined;
  }

  async connect(transport: Transport, token = this.daemon.token): Promise<Peer> {
    const peer = await Peer.connect(acpUrl(this.daemon.url, transport), token);
    this.#peers.push(peer);
    return peer;
  }
}
