// The real agents named in $AGENTS, on the mock model, started by their presets.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { describe, test } from 'node:test';
import type { ContentBlock, PermissionOptionKind } from '@agentclientprotocol/sdk';
import { type AgentName, AGENTS } from '../lib/agents.ts';
import { eventually, PATIENCE } from '../lib/daemon.ts';
import { count, WRITTEN } from '../lib/model/script.ts';
import type { Peer } from '../lib/peer.ts';
import { Stage } from './stage.ts';

const HALF = count(20).join('');
const WHOLE = count(40).join('');

const promise = (name: string, body: () => Promise<void>) => test(name, PATIENCE, body);

/** Starts a turn whose sender will lose its connection. */
const abandon = (turn: Promise<unknown>): void => void turn.catch(() => {});

async function recall(peer: Peer, session: string): Promise<number> {
  const reply = await peer.say(session, 'recall');
  assert.match(reply, /^recall \d+$/);
  return Number(reply.split(' ')[1]);
}

async function writesOnceApproved(stage: Stage, peer: Peer, session: string, name: string): Promise<void> {
  const turn = peer.say(session, `write ${name}`);
  const question = await peer.question(turn);
  assert.equal(stage.file(name), undefined);
  question.answer('allow_once');
  await turn;
  assert.equal(stage.file(name), WRITTEN);
}

function conversation(stage: Stage): void {
  promise('replies', async () => {
    const [peer, session] = await stage.open();
    assert.equal(await peer.say(session, 'pong'), 'pong');
  });

  promise('asks before it writes, and writes once approved', async () => {
    await writesOnceApproved(stage, ...(await stage.open()), 'approved.txt');
  });

  promise('writes nothing once rejected', async () => {
    const [peer, session] = await stage.open();
    const turn = peer.prompt(session, 'write rejected.txt');
    (await peer.question(turn)).answer('reject_once');
    await turn;
    assert.equal(stage.file('rejected.txt'), undefined);
  });

  promise('is cancelled while it streams and while it asks, and carries on', async () => {
    const [peer, session] = await stage.open();
    const streaming = peer.prompt(session, 'hold 20');
    await peer.hears(HALF);
    await peer.agent.notify('session/cancel', { sessionId: session });
    assert.equal(await streaming, 'cancelled');

    const asking = peer.prompt(session, 'write cancelled.txt');
    await peer.question(asking);
    await peer.agent.notify('session/cancel', { sessionId: session });
    assert.equal(await asking, 'cancelled');
    await writesOnceApproved(stage, peer, session, 'after-cancel.txt');
    assert.equal(stage.file('cancelled.txt'), undefined);
  });

  promise('shows a whole reply to a client that joins in its middle', async () => {
    const [first, session] = await stage.open();
    const turn = first.say(session, 'hold 20');
    await first.hears(HALF);
    const second = await stage.join(session);
    assert.equal(second.text, HALF);
    stage.daemon.sandbox.model.release();
    assert.equal(await turn, WHOLE);
    await second.hears('40 ');
    assert.equal(second.text, WHOLE);
  });

  promise('writes once a client that joined mid-turn approves', async () => {
    const [first, session] = await stage.open();
    const turn = first.say(session, 'write joined.txt');
    const withdrawn = once((await first.question(turn)).signal, 'abort');
    (await (await stage.join(session)).question(turn)).answer('allow_once');
    await Promise.all([turn, withdrawn]);
    assert.equal(stage.file('joined.txt'), WRITTEN);
  });
}

/** A command of each agent. Where the agent has no reply of its own, it sends the model the text of a file. */
const COMMANDS: Record<AgentName, { name: string; reply: RegExp; file?: string }> = {
  qwen: { name: 'tasks', reply: /task/i },
  gemini: { name: 'about', reply: /version/i },
  claude: { name: 'ping', reply: /^pong$/, file: '.claude/commands/ping.md' },
  codex: { name: 'status', reply: /model/i },
  opencode: { name: 'ping', reply: /^pong$/, file: '.config/opencode/commands/ping.md' },
};
const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';

function commands(stage: Stage, agent: AgentName): void {
  promise('runs a slash command that comes with a file or an image', async () => {
    const { name, reply, file } = COMMANDS[agent];
    if (file) stage.daemon.sandbox.write(`home/${file}`, 'pong\n');
    const command: ContentBlock = { type: 'text', text: `/${name}` };
    const notes: ContentBlock = { type: 'text', text: 'The file notes.txt:\n\nNothing.' };
    const image: ContentBlock = { type: 'image', mimeType: 'image/png', data: PIXEL };
    for (const prompt of [
      [notes, command],
      [image, command],
      [command, image],
    ]) {
      const [peer, sessionId] = await stage.open('commands');
      await peer.agent.request('session/prompt', { sessionId, prompt });
      assert.match(peer.text, reply);
    }
  });
}

function survival(stage: Stage): void {
  promise('keeps its context and still asks after kill -9 of the agent, and after the daemon stops', async () => {
    const [first, session] = await stage.open();
    await first.say(session, 'pong');
    await first.say(session, 'stream 2');
    const interrupted = first.prompt(session, 'hold 20');
    await first.hears(HALF);
    stage.daemon.killAgents();
    await assert.rejects(interrupted);
    // Whether the interrupted prompt counts is the agent's affair.
    const remembered = await recall(first, session);
    assert.ok([2, 3].includes(remembered), `it recalls ${remembered} prompts`);
    await writesOnceApproved(stage, first, session, 'after-crash.txt');

    await stage.daemon.stop();
    await stage.daemon.start();
    const second = await stage.join(session);
    assert.equal(second.text, first.text);
    assert.equal(await recall(second, session), remembered + 2);
    await writesOnceApproved(stage, second, session, 'after-stop.txt');
  });
}

function adoption(stage: Stage): void {
  const outages = {
    'kill -9 of the daemon': () => stage.daemon.stop('SIGKILL').then(() => stage.daemon.start()),
    'acpd restart': () => stage.daemon.command('restart'),
  };
  for (const [name, outage] of Object.entries(outages)) {
    promise(`finishes a streaming turn, and a write that awaits approval, across ${name}`, async () => {
      const file = `${name.split(' ')[0]}.txt`;
      const [[reader, streaming], [writer, asking]] = [await stage.open(), await stage.open()];
      abandon(reader.prompt(streaming, 'hold 20'));
      abandon(writer.prompt(asking, `write ${file}`));
      await Promise.all([reader.hears(HALF), writer.question()]);

      await outage();
      stage.daemon.sandbox.model.release();
      const [nextReader, nextWriter] = [await stage.join(streaming), await stage.join(asking)];
      (await nextWriter.question()).answer('allow_once');
      // A further prompt waits for the turn that runs, and would count one that ran twice.
      await Promise.all([nextReader.say(streaming, 'recall'), nextWriter.say(asking, 'recall')]);
      assert.equal(nextReader.text, `${WHOLE}recall 1`);
      assert.match(nextWriter.text, /^done: .*recall 1$/s);
      assert.equal(stage.file(file), WRITTEN);
    });
  }
}

function lifeCycle(stage: Stage): void {
  promise('stops a shell command that runs when the daemon stops, and keeps a session that had no prompt', async () => {
    const [[peer, busy], [, unused]] = [await stage.open(), await stage.open()];
    stage.daemon.sandbox.write('workspace/long.sh', 'sleep 6001');
    abandon(peer.prompt(busy, 'run sh long.sh'));
    // Codex runs commands in its own sandbox, unasked.
    abandon(peer.question().then((question) => question.answer('allow_once')));
    const shell = await eventually(() => stage.daemon.processes().find(({ command }) => command === 'sleep 6001'));
    await stage.daemon.stop();
    assert.throws(() => process.kill(shell.pid, 0), { code: 'ESRCH' });

    await stage.daemon.start();
    await writesOnceApproved(stage, await stage.join(unused), unused, 'unused.txt');
  });

  promise('brings in a session that only the agent knows, and asks in it', async () => {
    const [first, session] = await stage.open();
    await first.say(session, 'stream 3');
    await stage.daemon.stop();
    rmSync(stage.daemon.env.ACPD_DATA_DIR, { recursive: true });
    await stage.daemon.start();
    const second = await stage.join(session);
    assert.equal(second.text.trim(), '1 2 3');
    assert.equal(await recall(second, session), 1);
    await writesOnceApproved(stage, second, session, 'imported.txt');
  });
}

/** The mode in which each agent writes unasked. */
const UNASKED = {
  qwen: 'auto-edit',
  gemini: 'autoEdit',
  claude: 'acceptEdits',
  codex: 'workspace-write',
  opencode: 'build',
};

function sleeping(agent: AgentName): void {
  const stage = new Stage(agent, ['--agent', agent, '--mode', UNASKED[agent], '--max-sessions', '1']);
  promise('wakes with its context, and in the mode that the operator chose', async () => {
    const [peer, first] = await stage.open();
    await peer.say(first, 'pong');
    // There is room for one session, so each puts the other to sleep.
    await peer.agent.request('session/close', { sessionId: first });
    const second = await peer.create(stage.cwd);
    await peer.say(second, 'pong');
    await peer.agent.request('session/close', { sessionId: second });
    const woken = await stage.join(first);
    assert.equal(await recall(woken, first), 1);
    await woken.say(first, 'write unasked.txt');
    assert.equal(stage.file('unasked.txt'), WRITTEN);
  });
}

/** Runs a turn in which the agent must ask once, and returns what it said. */
async function answered(peer: Peer, session: string, text: string, kind: PermissionOptionKind): Promise<string> {
  const turn = peer.say(session, text);
  (await peer.question(turn)).answer(kind);
  return turn;
}

/** Runs a turn in which the agent must not ask, and returns what it said. */
function unasked(peer: Peer, session: string, text: string): Promise<string> {
  const turn = peer.say(session, text);
  return Promise.race([turn, peer.until(() => peer.isAsked).then(() => assert.fail(`it asked for: ${text}`))]);
}

const setMode = (peer: Peer, sessionId: string, modeId: string) =>
  peer.agent.request('session/set_mode', { sessionId, modeId });

const delegation = (agent: string, prompt: string) =>
  `call task ${JSON.stringify({ description: 'Help out', prompt, subagent_type: agent })}`;

const particular: Partial<Record<AgentName, (stage: Stage) => void>> = {
  qwen(stage) {
    promise('keeps a change of model to its session', async () => {
      type Created = { sessionId: string; models: { currentModelId: string } };
      const peer = await stage.connect('ws');
      const create = () => peer.agent.request<Created>('session/new', { cwd: stage.cwd, mcpServers: [] });
      const { sessionId, models } = await create();
      const modelId = models.currentModelId.replace('mock-a', 'mock-b');
      await peer.agent.request('session/set_model', { sessionId, modelId });
      assert.match((await create()).models.currentModelId, /mock-a/);
    });
  },
  codex(stage) {
    promise('fails a turn whose model fails, and carries on', async () => {
      const [peer, session] = await stage.open();
      await assert.rejects(peer.prompt(session, 'fail 400'), /mock failure/);
      assert.equal(await peer.say(session, 'pong'), 'pong');
    });

    promise('is not signed out by an operator', async () => {
      const token = await stage.daemon.command('token', 'create', 'someone', '--role', 'operator');
      const peer = await stage.connect('ws', token.trim());
      await assert.rejects(peer.agent.request('authentication/logout', {}), /sign the agent in or out/);
      await assert.rejects(peer.prompt(await peer.create(stage.cwd), '/logout'), /sign the agent in or out/);
    });

    promise('writes nothing with a command that it runs unasked', async () => {
      const [peer, session] = await stage.open();
      assert.match(await peer.say(session, 'run touch unasked.txt'), /^done: /);
      assert.equal(stage.file('unasked.txt'), undefined);
    });
  },
  gemini(stage) {
    promise('shows the mode that "Allow for this session" enters', async () => {
      const [peer, session] = await stage.open();
      assert.doesNotMatch(await answered(peer, session, 'write first.txt', 'allow_always'), /MODE_UPDATE/);
      await setMode(peer, session, 'plan');
      await peer.say(session, 'recall');
      assert.deepEqual(peer.modes, ['autoEdit', 'plan']);
      assert.doesNotMatch(peer.text, /MODE_UPDATE/);
    });
  },
  opencode(stage) {
    promise('asks for what a subagent runs, and ends after either answer', async () => {
      const [peer, session] = await stage.open();
      await answered(peer, session, delegation('general', 'run touch refused.txt'), 'reject_once');
      await answered(peer, session, delegation('general', 'run touch delegated.txt'), 'allow_once');
      assert.deepEqual([stage.file('refused.txt'), stage.file('delegated.txt')], [undefined, '']);
    });

    promise('refuses a write in plan mode, and one by its exploring subagent', async () => {
      const [peer, session] = await stage.open();
      await unasked(peer, session, delegation('explore', 'write explored.txt'));
      await setMode(peer, session, 'plan');
      // The mock would take a line of plan mode's instructions for a command.
      const { model, home } = stage.daemon.sandbox;
      model.signature = /^signed/;
      try {
        await unasked(peer, session, 'write planned.txt\nsigned');
        await answered(peer, session, `write ${home}/.local/share/opencode/plans/a.md\nsigned`, 'reject_once');
      } finally {
        model.signature = undefined;
      }
      assert.deepEqual([stage.file('explored.txt'), stage.file('planned.txt')], [undefined, undefined]);
    });

    promise('asks for what the user allows, and denies what they deny, also to one agent', async () => {
      const permission = { bash: { 'touch *': 'allow', 'mkdir *': 'deny' } };
      stage.daemon.sandbox.write('workspace/ruled/opencode.json', { permission });
      const rules = '---\nmode: primary\npermission:\n  edit: deny\n  bash:\n    "ls *": allow\n---\nReview.';
      stage.daemon.sandbox.write('home/.config/opencode/agents/reviewer.md', rules);
      const [peer, session] = await stage.open('ruled');
      await answered(peer, session, 'run touch a', 'reject_once');
      assert.match(await unasked(peer, session, 'run mkdir b'), /rule/);
      await setMode(peer, session, 'reviewer');
      await unasked(peer, session, 'write reviewed.txt');
      assert.equal(stage.file('ruled/reviewed.txt'), undefined);
      await answered(peer, session, 'run ls', 'reject_once');
    });

    promise('keeps an "always allow" to its session', async () => {
      const [[peer, session], [neighbour, other]] = [await stage.open(), await stage.open()];
      await answered(peer, session, 'run touch always-1.txt', 'allow_always');
      await unasked(peer, session, 'run touch always-2.txt');
      await answered(peer, session, 'run mkdir always-3', 'reject_once');
      await answered(neighbour, other, 'run touch always-4.txt', 'reject_once');
      assert.deepEqual([stage.file('always-2.txt'), stage.file('always-4.txt')], ['', undefined]);
    });
  },
  claude(stage) {
    promise('forks a session, and each branch recalls the past but not the other', async () => {
      const [peer, trunk] = await stage.open();
      await peer.say(trunk, 'pong');
      await peer.say(trunk, 'stream 2');
      const source = { sessionId: trunk, cwd: stage.cwd, mcpServers: [] };
      const fork = await peer.agent.request<{ sessionId: string }>('session/fork', source);
      assert.equal(await recall(peer, fork.sessionId), 2);
      assert.equal(await recall(peer, trunk), 2);
      assert.equal((await stage.join(fork.sessionId)).text, 'pong1 2 recall 2');
      await writesOnceApproved(stage, peer, fork.sessionId, 'forked.txt');
    });
  },
};

const selected = process.env.AGENTS?.split(' ') ?? AGENTS;
for (const agent of AGENTS.filter((name) => selected.includes(name))) {
  describe(agent, () => {
    const stage = new Stage(agent);
    conversation(stage);
    commands(stage, agent);
    particular[agent]?.(stage);
    survival(stage);
    lifeCycle(stage);
  });
  // A daemon of its own, since the processes that it adopts are not its descendants.
  describe(`${agent} under a new daemon`, () => adoption(new Stage(agent)));
  describe(`${agent} with --mode`, () => sleeping(agent));
}

for (const servedBy of selected.includes('qwen') ? ['host', 'client'] : []) {
  // Behind a wrapper, qwen is recognised only once it has said its name.
  describe(`qwen behind a shell, with --fs ${servedBy}`, () => {
    const stage = new Stage('qwen', ['--fs', servedBy, '--', 'sh', '-c', 'qwen --acp']);
    promise('asks, and edits a file without changing its CRLF line ends', async () => {
      stage.daemon.sandbox.write('workspace/dos.txt', 'one\r\ntwo\r\nthree\r\n');
      const [peer, session] = await stage.open();
      assert.match(await peer.say(session, 'read dos.txt'), /two/);
      const turn = peer.say(session, 'edit dos.txt two deux');
      (await peer.question(turn)).answer('allow_once');
      await turn;
      assert.equal(stage.file('dos.txt'), 'one\r\ndeux\r\nthree\r\n');
      assert.deepEqual([...new Set(peer.fileRequests)], servedBy === 'client' ? ['read', 'write'] : []);
    });
  });
}

if (selected.includes('gemini')) {
  describe('gemini as it comes, with no key and no trusted folder', () => {
    const stage = new Stage('gemini', undefined, ({ env }) => {
      delete env.GEMINI_API_KEY;
      delete env.GEMINI_CLI_TRUST_WORKSPACE;
    });
    promise('is signed in once for every directory, and for later processes', async () => {
      await assert.rejects(stage.open('inner'), { code: -32000 });
      const admin = await stage.connect('ws');
      await admin.agent.request('authenticate', { methodId: 'gemini-api-key', _meta: { 'api-key': 'dummy' } });
      const [peer, session] = await stage.open('inner');
      const interrupted = peer.prompt(session, 'hold 20');
      await peer.hears(HALF);
      stage.daemon.killAgents();
      await assert.rejects(interrupted);
      await writesOnceApproved(stage, ...(await stage.open()), 'signed-in.txt');
    });
  });

  describe('gemini with --mode, in a folder that it does not trust', () => {
    const args = ['--agent', 'gemini', '--mode', 'autoEdit'];
    const stage = new Stage('gemini', args, ({ env }) => delete env.GEMINI_CLI_TRUST_WORKSPACE);
    promise('says how to trust it, and then works', async () => {
      await assert.rejects(stage.open(), /run `gemini` in that folder and trust it/);
      stage.daemon.sandbox.write('home/.gemini/trustedFolders.json', { [stage.cwd]: 'TRUST_FOLDER' });
      await unasked(...(await stage.open()), 'write trusted.txt');
      assert.equal(stage.file('trusted.txt'), WRITTEN);
    });
  });

  describe('gemini with --fs host', () => {
    const stage = new Stage('gemini', ['--agent', 'gemini', '--fs', 'host']);
    promise('creates a file', async () => writesOnceApproved(stage, ...(await stage.open()), 'new.txt'));
  });
}

if (selected.includes('opencode')) {
  describe('opencode behind a shell', () => {
    const stage = new Stage('opencode', ['--', 'sh', '-c', 'opencode acp']);
    promise('asks before it writes', async () => writesOnceApproved(stage, ...(await stage.open()), 'new.txt'));
    promise('has no subagents to wait for, and refuses a write in plan mode', async () => {
      const [peer, session] = await stage.open();
      await unasked(peer, session, delegation('general', 'run touch delegated.txt'));
      await setMode(peer, session, 'plan');
      stage.daemon.sandbox.model.signature = /^signed/;
      assert.equal(await unasked(peer, session, 'write planned.txt\nsigned'), 'no write tool on offer');
      assert.equal(stage.file('delegated.txt'), undefined);
    });
  });

  describe('opencode on a new HOME, with no registry', () => {
    const stage = new Stage('opencode', undefined, ({ env, home }) => {
      delete env.npm_config_offline;
      env.npm_config_registry = `${stage.daemon.sandbox.model.url}/down`;
      rmSync(`${home}/.config/opencode/node_modules`, { recursive: true });
    });
    promise('starts beside its preheated twin, and leaves npm as it was for commands', async () => {
      const [peer, session] = await stage.open('inner');
      assert.match(await answered(peer, session, 'run env | grep -c ^npm_config_fetch', 'allow_once'), /^done: 0/);
      assert.doesNotMatch(stage.daemon.log, /ended unexpectedly/);
    });
  });
}
