// One case on one side: the session that a script drives, and its recording.
import { EventEmitter, once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { PATIENCE } from '../lib/daemon.ts';
import type { Connection, Listener } from './connection.ts';
import { emptyRecording, type Json } from './recording.ts';

/** Every prompt for the mock model carries this, which tells whose a request to the model is. */
export const MARK = /\[case ([^\]]+)\]/;

export class Session {
  readonly recording = emptyRecording();
  readonly name: string;
  readonly cwd: string;
  readonly isDirect: boolean;
  /** Where this case, and no other, writes files. */
  readonly folder: string;
  id = '';
  step = 0;
  /** Whether acpd must keep it awake, as while a command that the script started is still running. */
  working = false;
  readonly #connection: Connection;
  readonly #changes = new EventEmitter();
  readonly #said: string[] = [];

  constructor(name: string, cwd: string, connection: Connection) {
    this.name = name;
    this.cwd = cwd;
    this.isDirect = connection.isDirect;
    this.folder = join(cwd, 'out', name.replaceAll(/\W+/g, '-'));
    this.#connection = connection;
    mkdirSync(this.folder, { recursive: true });
  }

  readonly hear: Listener = (from, message) => {
    this.recording.traffic.push({ at: Date.now(), step: this.step, from, message });
    this.#changes.emit('change');
  };

  /** Resolves with the commands that the agent lists. */
  async open(mcpServers: object[] = []): Promise<string[]> {
    const { result, error } = await this.call('session/new', { cwd: this.cwd, mcpServers });
    if (error) throw new Error(`session/new failed: ${JSON.stringify(error)}`);
    this.id = result.sessionId;
    const { availableCommands } = (await this.notification('available_commands_update')).update;
    return availableCommands.map(({ name }: Json) => name);
  }

  call(method: string, params: object): Promise<Json> {
    const session = this.id ? { sessionId: this.id } : {};
    return this.#connection.request(
      method,
      { ...session, ...params },
      this.hear,
      AbortSignal.timeout(PATIENCE.timeout),
    );
  }

  marked(text: string): string {
    return `${text}\n[case ${this.name}]`;
  }

  /** Prompts with a line that the mock model understands. */
  async say(text: string, ...blocks: object[]): Promise<void> {
    this.#said.push(text);
    await this.call('session/prompt', { prompt: [{ type: 'text', text: this.marked(text) }, ...blocks] });
  }

  hasSaid(message = ''): boolean {
    return this.#said.some((text) => message.includes(text));
  }

  /** Makes the model call a tool. */
  use(tool: string, args: object): Promise<void> {
    return this.say(`call ${tool} ${JSON.stringify(args)}`);
  }

  async command(name: string): Promise<void> {
    await this.call('session/prompt', { prompt: [{ type: 'text', text: `/${name}` }] });
  }

  async setMode(modeId: string): Promise<void> {
    await this.call('session/set_mode', { modeId });
  }

  async setOption(configId: string, value: string): Promise<void> {
    await this.call('session/set_config_option', { configId, value });
  }

  cancel(): void {
    this.#connection.send({ method: 'session/cancel', params: { sessionId: this.id } }, this.hear);
  }

  /** Waits for the first notification in the current step with this method, or this kind of update. */
  async notification(name: string): Promise<Json> {
    const signal = AbortSignal.timeout(PATIENCE.timeout);
    for (;;) {
      const found = this.recording.traffic.find(
        ({ step, message }) => step === this.step && (message.params?.update?.sessionUpdate ?? message.method) === name,
      );
      if (found) return found.message.params;
      await once(this.#changes, 'change', { signal });
    }
  }
}
