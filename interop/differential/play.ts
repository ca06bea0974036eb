// Plays cases on one side. They are parallel sessions that keep in step, so one interruption serves them all.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { type AgentName, SETUPS } from '../lib/agents.ts';
import { Sandbox } from '../lib/sandbox.ts';
import type { ClientName } from './clients.ts';
import type { Connection, Listener } from './connection.ts';
import { PROFILES } from './profiles.ts';
import { emptyRecording, type Recording, SHARED, type Way } from './recording.ts';
import type { Script } from './scripts.ts';
import { MARK, Session } from './session.ts';
import { Direct, type Side, ThroughAcpd } from './sides.ts';

export interface Case {
  client: ClientName;
  script: Script;
}

export const nameOf = ({ client, script }: Case): string => `${client} ${script.name}`;

/** More would only make each turn slower. */
const AT_ONCE = 8;
const WARM_UP = 'warm-up';

async function inParallel<T>(items: T[], work: (item: T) => Promise<void>): Promise<void> {
  const queue = items.values();
  const worker = async () => {
    for (const item of queue) await work(item);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
}

/** The commands that review code need a commit and a remote. A fixed date gives the commit a fixed id. */
function makeRepository({ workspace, env }: Sandbox): void {
  const dated = { ...env, GIT_AUTHOR_DATE: '1000000000 +0000', GIT_COMMITTER_DATE: '1000000000 +0000' };
  const git = (words: string) => execFileSync('git', words.split(' '), { cwd: workspace, env: dated });
  git('init --quiet --initial-branch=main');
  git('-c user.name=Tester -c user.email=tester@example.com commit --quiet --allow-empty --message=Begin');
  git('update-ref refs/remotes/origin/HEAD HEAD');
}

async function withSide<T>(agent: AgentName, way: Way, use: (side: Side, sandbox: Sandbox) => Promise<T>): Promise<T> {
  const sandbox = await Sandbox.create(agent);
  let side: Side | undefined;
  const end = async () => {
    await side?.stop();
    sandbox.remove();
  };
  // Agents outlive a daemon that is merely interrupted.
  const quit = () => void end().finally(() => process.exit(130));
  process.once('SIGINT', quit).once('SIGTERM', quit);
  try {
    PROFILES[agent].configure(sandbox);
    makeRepository(sandbox);
    // Nor may that description depend on which cases are played.
    for (const folder of ['', 'commands', 'jobs', 'strangers']) {
      mkdirSync(join(sandbox.workspace, folder, `.${agent}`), { recursive: true });
    }
    side = way === 'direct' ? new Direct(agent, sandbox) : await ThroughAcpd.start(agent, sandbox, way);
    return await use(side, sandbox);
  } finally {
    process.off('SIGINT', quit).off('SIGTERM', quit);
    await end();
  }
}

export const listCommands = (agent: AgentName): Promise<string[]> =>
  withSide(agent, 'direct', async (side, { workspace }) =>
    new Session('list', workspace, await side.connect('all', () => {}, workspace)).open(),
  );

/** The workspace's files, and the agent's settings. */
function filesOf(agent: AgentName, { workspace, home, model }: Sandbox): string[] {
  const settings = Object.keys(SETUPS[agent](model.url).files).map((path) => join(home, path));
  return readdirSync(workspace, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name))
    .filter((path) => !path.startsWith(join(workspace, '.git/')))
    .concat(settings.filter(existsSync));
}

function playTogether(agent: AgentName, way: Way, cases: Case[]): Promise<Map<string, Recording>> {
  return withSide(agent, way, async (side, sandbox) => {
    const shared = emptyRecording();
    const stray: Listener = (from, message) => shared.traffic.push({ step: 0, from, message });
    const connections = new Map<string, Connection>();
    const connect = async (client: ClientName, cwd: string) => {
      const key = `${client} ${cwd}`;
      connections.set(key, connections.get(key) ?? (await side.connect(client, stray, cwd)));
      return connections.get(key) as Connection;
    };
    const playing: (Case & { session: Session; broken?: boolean })[] = [];
    for (const { client, script } of cases) {
      // Agents describe the directory to the model, and leave out what git ignores, such as other cases' files.
      const cwd = dirname(sandbox.write(join('workspace', script.directory ?? '', '.gitignore'), '*\n'));
      playing.push({
        client,
        script,
        session: new Session(nameOf({ client, script }), cwd, await connect(client, cwd)),
      });
    }
    const sessions = playing.map(({ session }) => session);
    const sole = cases[0].script.alone ? sessions[0] : undefined;

    sandbox.model.signature = MARK;
    sandbox.model.onRequest = (body, { tools, chore, history }, path) => {
      const marks = new Set([...JSON.stringify(body).matchAll(new RegExp(MARK, 'g'))].map(([, name]) => name));
      if (marks.has(WARM_UP)) return;
      const owner = sole ?? sessions.find(({ name }) => marks.size === 1 && marks.has(name));
      (owner?.recording ?? shared).model.push({
        step: owner?.step ?? 0,
        aside: !tools.length,
        chore,
        isSubagent: !history.some(({ user }) => owner?.hasSaid(user)),
        body: { path, ...body },
      });
    };

    // An agent's first sessions in a new home differ from later ones, and which are first is chance.
    if (!sole) {
      const first = new Session(WARM_UP, sandbox.workspace, await connect(cases[0].client, sandbox.workspace));
      await first.open();
      await first.say('pong');
    }

    const rounds = Math.max(...cases.map(({ script }) => script.steps.length));
    for (let round = 0; round < rounds; round++) {
      const due = playing.filter(({ script, broken }) => script.steps[round] && !broken);
      if (round) await side.interrupt(sessions);
      await inParallel(due, async (one) => {
        const { session, script } = one;
        try {
          if (!round) await session.open(script.mcpServers).then(() => side.begin(session));
          session.step = round + 1;
          await script.steps[round](session);
        } catch (error) {
          const { name, message } = error as Error;
          session.hear('script', `the script broke off: ${name === 'AbortError' ? 'it hangs' : message}`);
          session.cancel();
          one.broken = true;
        }
      });
    }

    for (const path of filesOf(agent, sandbox)) {
      const owner = sole ?? sessions.find(({ folder }) => path.startsWith(`${folder}/`));
      (owner?.recording ?? shared).disk[relative(owner?.folder ?? sandbox.root, path)] = readFileSync(path, 'utf8');
    }
    // Copies, since what a load makes the agent say is no part of the script.
    const live = (recording: Recording) => ({ traffic: [...recording.traffic], model: [...recording.model] });
    const ended = new Map([shared, ...sessions.map(({ recording }) => recording)].map((one) => [one, live(one)]));
    await inParallel(
      playing.filter(({ session }) => session.id),
      ({ session, client }) => side.review(session, client),
    );
    const named = sole ? sessions : [{ name: SHARED, recording: shared }, ...sessions];
    return new Map(named.map(({ name, recording }) => [name, { ...recording, ...ended.get(recording) }]));
  });
}

export async function play(agent: AgentName, way: Way, cases: Case[]): Promise<Map<string, Recording>> {
  const recordings: [string, Recording][] = [];
  for (const group of Map.groupBy(cases, (one) => (one.script.alone ? one : SHARED)).values()) {
    recordings.push(...(await playTogether(agent, way, group)));
  }
  return new Map(recordings);
}
