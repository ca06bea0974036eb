// The real agents named in $AGENTS, on the mock model, started by their presets.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { describe, test } from 'node:test';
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

const particular: Partial<Record<AgentName, (stage: Stage) => void>> = {
  codex(stage) {
    promise('writes nothing with a command that it runs unasked', async () => {
      const [peer, session] = await stage.open();
      assert.match(await peer.say(session, 'run touch unasked.txt'), /^done: /);
      assert.equal(stage.file('unasked.txt'), undefined);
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
  describe('gemini with --fs host', () => {
    const stage = new Stage('gemini', ['--agent', 'gemini', '--fs', 'host']);
    promise('creates a file', async () => writesOnceApproved(stage, ...(await stage.open()), 'new.txt'));
  });
}

if (selected.includes('opencode')) {
  describe('opencode behind a shell', () => {
    const stage = new Stage('opencode', ['--', 'sh', '-c', 'opencode acp']);
    promise('asks before it writes', async () => writesOnceApproved(stage, ...(await stage.open()), 'new.txt'));
  });
}
