// A real daemon on the scripted agent, whose commands `crates/acpd-script-agent/src/lib.rs` lists.
import { once } from 'node:events';
import { join } from 'node:path';
import { Daemon, SCRIPT_AGENT } from '../../../interop/lib/daemon.ts';
import { Sandbox } from '../../../interop/lib/sandbox.ts';
import { NAMED_HOST, Relay, selfSigned } from './relay.ts';

const AGENT = {
  can: ['load', 'resume', 'close', 'list', 'fork', 'delete'],
  modes: ['default', 'plan'],
  models: ['small', 'large'],
  initialize: { agentCapabilities: { promptCapabilities: { image: true } } },
};

/** Steps for the scripted agent. */
export const script = (...steps: string[]): string => steps.join(' ;; ');
export const update = (sessionUpdate: string, fields: object): string =>
  `update ${JSON.stringify({ sessionUpdate, ...fields })}`;
export const say = (text: string): string => update('agent_message_chunk', { content: { type: 'text', text } });
export const ask = (toolCall: object, more: object = {}): string => `ask ${JSON.stringify({ toolCall, ...more })}`;

export class Acpd {
  readonly daemon: Daemon;
  readonly relay: Relay;
  /** The console's address, through the relay. */
  url = '';

  private constructor(daemon: Daemon, relay: Relay) {
    this.daemon = daemon;
    this.relay = relay;
  }

  static async start(flags: string[] = [], agent: object = {}, scheme = 'http'): Promise<Acpd> {
    const sandbox = await Sandbox.create();
    sandbox.write('agent/config.json', { ...AGENT, ...agent });
    // `--agent second` serves this one too.
    if (flags.includes('second')) {
      sandbox.write('home/.config/acpd/acpd.toml', `[agents.second]\ncommand = ${JSON.stringify([SCRIPT_AGENT])}\n`);
    }
    return Acpd.serve(sandbox, [...flags, '--', SCRIPT_AGENT, join(sandbox.root, 'agent')], scheme);
  }

  /** The same with any agents. */
  static async serve(sandbox: Sandbox, flags: string[], scheme = 'http'): Promise<Acpd> {
    const tls = scheme === 'https' ? selfSigned(sandbox.root) : undefined;
    const relay = new Relay(() => Number(new URL(acpd.daemon.url).port), tls);
    // A real proxy has a name that is not this machine's.
    const origin = `${scheme}://${tls ? NAMED_HOST : '127.0.0.1'}:${await relay.listen()}`;
    const acpd: Acpd = new Acpd(
      await new Daemon(sandbox, tls ? ['--public-url', origin, ...flags] : flags).start(),
      relay,
    );
    const base = flags.includes('--base-path') ? flags[flags.indexOf('--base-path') + 1] : '';
    acpd.daemon.url += base;
    acpd.url = `${origin}${base}/`;
    return acpd;
  }

  async stop(): Promise<void> {
    this.relay.close();
    await this.daemon.stop();
    this.daemon.sandbox.remove();
  }

  async http<T>(method: string, path: string, body?: object, token = this.daemon.token): Promise<T> {
    const headers = { Authorization: `Bearer ${token}`, 'Content-Type': 'application/json' };
    const response = await fetch(this.daemon.url + path, { method, headers, body: JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return JSON.parse(text || '{}') as T;
  }

  /** One call on a connection of its own, which is closed before this resolves. */
  async call<T>(method: string, params: object): Promise<T> {
    const bearer = `qwen-bearer.${Buffer.from(this.daemon.token).toString('base64url')}`;
    const socket = new WebSocket(`${this.daemon.url.replace('http', 'ws')}/acp`, ['qwen-ws', bearer]);
    const closed = once(socket, 'close');
    await Promise.race([
      once(socket, 'open'),
      once(socket, 'error').then(() => Promise.reject(new Error('/acp refused the socket'))),
    ]);
    const answer = new Promise<T>((resolve, reject) => {
      void closed.then(() => reject(new Error(`${method} got no answer`)));
      socket.addEventListener('message', ({ data }) => {
        const { id, result, error } = JSON.parse(data);
        if (id === 0) socket.send(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }));
        if (id === 1) (error ? reject : resolve)(error ? new Error(error.message) : result);
      });
    });
    socket.send(JSON.stringify({ jsonrpc: '2.0', id: 0, method: 'initialize', params: { protocolVersion: 1 } }));
    await answer.finally(() => socket.close());
    await closed;
    return answer;
  }

  async newSession(title?: string): Promise<string> {
    const params = { cwd: this.daemon.sandbox.workspace, mcpServers: [] };
    const { sessionId } = await this.call<{ sessionId: string }>('session/new', params);
    if (title) await this.call('session/set_title', { sessionId, title });
    return sessionId;
  }

  /** Runs a whole turn, with nobody watching. */
  async turn(sessionId: string, text: string): Promise<void> {
    await this.call('session/prompt', { sessionId, prompt: [{ type: 'text', text }] });
  }

  /** Starts a turn, with nobody watching. */
  async begin(sessionId: string, text: string): Promise<void> {
    await this.http('POST', `/session/${sessionId}/prompt`, { prompt: [{ type: 'text', text }] });
  }

  view(sessionId: string): Promise<{ promptCount: number; lastEventId: number; session: { state: string } }> {
    return this.call('_acpd/session/get', { sessionId });
  }

  async tokenFor(name: string, role: string): Promise<string> {
    return (await this.http<{ token: string }>('POST', '/acpd/tokens', { name, role })).token;
  }

  /** A sign-in link, like that of `acpd web`. */
  async link(session?: string, token?: string): Promise<string> {
    const { code } = await this.http<{ code: string }>('POST', '/acpd/sign-in-codes', {}, token);
    return `${this.url}#code=${code}${session ? `&session=${session}` : ''}`;
  }

  openGate(name: string): void {
    this.daemon.sandbox.write(`agent/gate-${name}`, '');
  }
}
