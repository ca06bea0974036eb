// A real daemon on the scripted agent, whose commands `crates/acpd-script-agent/src/lib.rs` lists.
import { once } from 'node:events';
import { join } from 'node:path';
import { Daemon, SCRIPT_AGENT } from '../../../interop/lib/daemon.ts';
import { Sandbox } from '../../../interop/lib/sandbox.ts';
import { Relay } from './relay.ts';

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
  readonly relay = new Relay(() => Number(new URL(this.daemon.url).port));
  /** The console's address, through the relay. */
  url = '';

  private constructor(daemon: Daemon) {
    this.daemon = daemon;
  }

  static async start(flags: string[] = [], agent: object = {}): Promise<Acpd> {
    const sandbox = await Sandbox.create();
    sandbox.write('agent/config.json', { ...AGENT, ...agent });
    // `--agent second` serves this one too.
    if (flags.includes('second')) {
      sandbox.write('home/.config/acpd/acpd.toml', `[agents.second]\ncommand = ${JSON.stringify([SCRIPT_AGENT])}\n`);
    }
    return Acpd.serve(sandbox, [...flags, '--', SCRIPT_AGENT, join(sandbox.root, 'agent')]);
  }

  /** The same with any agents. */
  static async serve(sandbox: Sandbox, flags: string[]): Promise<Acpd> {
    const acpd = new Acpd(await new Daemon(sandbox, flags).start());
    const base = flags.includes('--base-path') ? flags[flags.indexOf('--base-path') + 1] : '';
    acpd.daemon.url += base;
    acpd.url = `http://127.0.0.1:${await acpd.relay.listen()}${base}/`;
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
