// The two sides: an agent on stdio, and the same agent behind acpd with its interruptions.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { WebSocket } from 'ws';
import { type AgentName, SETUPS } from '../lib/agents.ts';
import { Daemon, descendants, eventually, killIfAlive, PATIENCE } from '../lib/daemon.ts';
import { acpUrl } from '../lib/peer.ts';
import type { Sandbox } from '../lib/sandbox.ts';
import type { ClientName } from './clients.ts';
import { Connection, type Listener } from './connection.ts';
import { PROFILES } from './profiles.ts';
import type { Entry, Json, Way } from './recording.ts';
import type { Session } from './session.ts';

export interface Side {
  /** `cwd` is where an editor would start the agent. */
  connect(client: ClientName, stray: Listener, cwd: string): Promise<Connection>;
  /** Runs once a session exists, before its script. */
  begin(session: Session): Promise<void>;
  /** Runs between two steps. */
  interrupt(sessions: Session[]): Promise<void>;
  /** Runs after the last step. */
  review(session: Session, client: ClientName): Promise<void>;
  stop(): Promise<void>;
}

export class Direct implements Side {
  readonly #agent: AgentName;
  readonly #sandbox: Sandbox;
  readonly #children: ChildProcess[] = [];

  constructor(agent: AgentName, sandbox: Sandbox) {
    this.#agent = agent;
    this.#sandbox = sandbox;
  }

  connect(client: ClientName, stray: Listener, cwd: string): Promise<Connection> {
    const { env, model } = this.#sandbox;
    const { program, args } = SETUPS[this.#agent](model.url);
    const child = spawn(program, args, { cwd, env, stdio: ['pipe', 'pipe', 'ignore'] });
    this.#children.push(child);
    const connection = new Connection((line) => child.stdin.write(`${line}\n`), stray);
    connection.isDirect = true;
    createInterface(child.stdout).on('line', (line) => connection.receive(line));
    return connection.initialize(client);
  }

  /** acpd starts a session in the mode that asks, so a person without it chooses that mode. */
  async begin(session: Session): Promise<void> {
    const { askingMode } = PROFILES[this.#agent];
    if (askingMode) await session.setMode(askingMode);
  }

  async interrupt(): Promise<void> {}

  async review(): Promise<void> {}

  async stop(): Promise<void> {
    for (const child of this.#children) {
      const family = descendants(child.pid);
      child.kill('SIGKILL');
      for (const { pid } of family) killIfAlive(pid);
    }
  }
}

/** A new session must stay awake until a busy agent has listed its commands. */
const SLEEPY = [
  ['--session-idle-timeout-ms', '4000'],
  ['--session-reap-interval-ms', '200'],
  ['--channel-idle-timeout-ms', '1000'],
].flat();

export class ThroughAcpd implements Side {
  readonly #way: Way;
  readonly #daemon: Daemon;
  readonly #sockets: WebSocket[] = [];
  #control!: Connection;

  private constructor(way: Way, daemon: Daemon) {
    this.#way = way;
    this.#daemon = daemon;
  }

  static async start(agent: AgentName, sandbox: Sandbox, way: Way): Promise<ThroughAcpd> {
    // With a limit on sessions, some would sleep on the way that is meant to have no sleep.
    const args = ['--agent', agent, '--max-sessions', '0', ...(way === 'sleep' ? SLEEPY : [])];
    return new ThroughAcpd(way, await new Daemon(sandbox, args).start());
  }

  async connect(client: ClientName, stray: Listener, _cwd: string, meta?: object): Promise<Connection> {
    const { url, token } = this.#daemon;
    const socket = new WebSocket(acpUrl(url, 'ws'), { headers: { Authorization: `Bearer ${token}` } });
    this.#sockets.push(socket);
    const connection = new Connection((line) => socket.send(line), stray);
    socket.on('message', (data) => connection.receive(String(data)));
    await once(socket, 'open');
    this.#control ??= connection;
    return connection.initialize(client, meta);
  }

  async begin(): Promise<void> {}

  async interrupt(sessions: Session[]): Promise<void> {
    if (this.#way === 'kill') {
      this.#daemon.killAgents();
      await this.#untilProcesses(0);
    } else if (this.#way === 'sleep') {
      // Sessions with running work ought to stay awake. They have a directory, and so a process, of their own, and
      // the others' sleep shows that they too have been idle for long enough.
      const working = sessions.filter((session) => session.working);
      for (const session of sessions.filter(({ id, working: busy }) => id && !busy)) await this.#untilAsleep(session);
      await this.#untilProcesses(new Set(working.map(({ cwd }) => cwd)).size);
    }
  }

  async review(session: Session, client: ClientName): Promise<void> {
    const loaded: Entry[] = [];
    const hear: Listener = (from, message) => loaded.push({ step: 0, from, message });
    const connection = await this.connect(client, () => {}, session.cwd, { acpd: { waitForAgent: false } });
    const params = { sessionId: session.id, cwd: session.cwd, mcpServers: [] };
    await connection.request('session/load', params, hear, AbortSignal.timeout(PATIENCE.timeout));
    // Whatever follows the result is on its way before the answer to a later call.
    await connection.request('_acpd/status', {}, () => {});
    session.recording.loaded = [...loaded];
    session.recording.exported = await this.#daemon.command('export', session.id, '--format', 'md');
  }

  async stop(): Promise<void> {
    for (const socket of this.#sockets) socket.terminate();
    this.#daemon.killAgents();
    await this.#daemon.stop();
  }

  async #untilAsleep(session: Session): Promise<void> {
    const isAsleep = async () => {
      const { sessions } = await this.#ask('_acpd/session/list', { idPrefix: session.id });
      return sessions[0].state === 'asleep';
    };
    await eventually(isAsleep).catch((cause) => {
      throw new Error(`${session.name} did not fall asleep`, { cause });
    });
  }

  async #untilProcesses(most: number): Promise<void> {
    await eventually(async () => (await this.#ask('_acpd/status', {})).agents[0].processes <= most);
  }

  async #ask(method: string, params: object): Promise<Json> {
    return (await this.#control.request(method, params, () => {})).result;
  }
}
