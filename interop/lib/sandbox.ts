// A scratch HOME and workspace, and an environment that holds nothing of the real user's.
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { type AgentName, SETUPS } from './agents.ts';
import { MockModel } from './model/server.ts';

export class Sandbox {
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), 'acpd-interop-')));
  readonly home = this.#directory('home');
  readonly workspace = this.#directory('workspace');
  readonly #bin = this.#directory('bin');
  readonly env: Record<string, string> = {
    HOME: this.home,
    TMPDIR: this.#directory('tmp'),
    PATH: `${this.#bin}:/usr/bin:/bin`,
    LANG: 'C.UTF-8',
  };
  readonly model: MockModel;

  private constructor(model: MockModel) {
    this.model = model;
  }

  /** Starts a mock model, and puts `agents` on the sandbox's PATH, set up to use it. */
  static async create(...agents: AgentName[]): Promise<Sandbox> {
    const sandbox = new Sandbox(await MockModel.start());
    symlinkSync(process.execPath, join(sandbox.#bin, 'node'));
    for (const agent of agents) {
      const { program, executable, files, env } = SETUPS[agent](sandbox.model.url);
      const installed = join(import.meta.dirname, '../node_modules', executable);
      if (!existsSync(installed)) {
        sandbox.remove();
        throw new Error(`${agent} is not installed: run interop/install.sh --all`);
      }
      symlinkSync(realpathSync(installed), join(sandbox.#bin, program));
      for (const [path, content] of Object.entries(files)) sandbox.write(join('home', path), content);
      Object.assign(sandbox.env, env);
    }
    return sandbox;
  }

  /** Writes a file under `root`, an object as JSON, and returns its path. */
  write(path: string, content: string | object): string {
    this.#directory(dirname(path));
    writeFileSync(join(this.root, path), typeof content === 'string' ? content : JSON.stringify(content));
    return join(this.root, path);
  }

  remove(): void {
    this.model.stop();
    rmSync(this.root, { recursive: true, force: true });
  }

  #directory(path: string): string {
    mkdirSync(join(this.root, path), { recursive: true });
    return join(this.root, path);
  }
}
