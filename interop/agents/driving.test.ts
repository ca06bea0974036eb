// Steering, usage limits and hand-overs, with the real agents named in $AGENTS.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import type { NewSessionRequest, PermissionOptionKind } from '@agentclientprotocol/sdk';
import { AGENTS } from '../lib/agents.ts';
import { eventually, PATIENCE } from '../lib/daemon.ts';
import { strings } from '../lib/model/formats.ts';
import type { Peer, Question } from '../lib/peer.ts';
import { Stage } from './stage.ts';

const agents = AGENTS.filter((agent) => process.env.AGENTS?.split(' ').includes(agent));
const STEER = { delivery: 'steer' };

/** The text of each request for a reply that the model gets from now on. */
function listen({ daemon }: Stage): string[] {
  const requests: string[] = [];
  daemon.sandbox.model.onRequest = (body, { tools }) => void (tools.length && requests.push(strings(body).join('\n')));
  return requests;
}

const warnings = (peer: Peer): unknown[] =>
  peer.events.filter(({ kind }) => kind === 'session_warning').map(({ data }) => data.code);

const wasSteered = (peer: Peer): boolean => peer.events.some(({ kind }) => kind === 'mid_turn_message_injected');

function vote(peer: Peer, { request }: Question, kind: PermissionOptionKind, message: string): Promise<unknown> {
  const requestId = (request._meta?.qwen as { requestId: string } | undefined)?.requestId;
  const outcome = { outcome: 'selected', optionId: request.options.find((it) => it.kind === kind)?.optionId };
  const params = { sessionId: request.sessionId, requestId, outcome, _meta: { acpd: { message } } };
  return peer.agent.request('session/permission', params);
}

for (const agent of agents) {
  describe(`${agent} is driven`, () => {
    const stage = new Stage(agent, undefined, (sandbox) => {
      // Claude reads a limit's reset only when it is signed in with a subscription.
      delete sandbox.env.ANTHROPIC_API_KEY;
      sandbox.env.CLAUDE_CODE_OAUTH_TOKEN = 'dummy';
    });
    const steers = agent !== 'gemini';

    test('by a steer during a tool call', PATIENCE, async () => {
      const [peer, session] = await stage.open();
      stage.daemon.sandbox.write('workspace/wait.sh', 'until [ -e go ]; do sleep 0.1; done\n');
      const [requests, turn] = [listen(stage), peer.prompt(session, 'run sh wait.sh')];
      peer.question().then(
        (question) => question.answer('allow_once'),
        () => {},
      );
      await eventually(() => stage.daemon.processes().find(({ command }) => command === 'sh wait.sh'));
      const [before, steered] = [requests.length, peer.prompt(session, 'say "steered"', STEER)];
      const settled = agent === 'qwen' ? 'pending_prompt_added' : 'pending_prompt_changed mid_turn_message_injected';
      await peer.until(() => peer.events.some(({ kind }) => settled.includes(kind)));
      stage.daemon.sandbox.write('workspace/go', '');
      assert.deepEqual(await Promise.all([turn, steered]), ['end_turn', 'end_turn']);

      assert.equal(requests[before].includes('say "steered"'), steers);
      assert.equal(requests.at(-1)?.split('say "steered"').length, 2);
      assert.equal(wasSteered(peer), steers);
      assert.deepEqual(warnings(peer), steers ? [] : ['steer_queued']);
      assert.equal(requests.length - before, steers ? 1 : 2);
    });

    test('by a rejection with a message, which is answered', PATIENCE, async () => {
      const [peer, session] = await stage.open();
      const [requests, turn] = [listen(stage), peer.prompt(session, 'write rejected.txt')];
      await vote(peer, await peer.question(turn), 'reject_once', 'say "understood"');
      await peer.until(() => peer.events.filter(({ kind }) => kind === 'turn_complete').length === 2);
      assert.equal(requests.at(-1)?.split('say "understood"').length, 2);
      assert.equal(stage.file('rejected.txt'), undefined);
      assert.ok(!warnings(peer).includes('steer_unread'));
      assert.equal(wasSteered(peer), agent === 'claude');
    });

    test('by a steer while it streams, and by an interruption', PATIENCE, async () => {
      const [peer, session] = await stage.open();
      const [requests, turn] = [listen(stage), peer.prompt(session, 'hold 2')];
      await peer.hears('2 ');
      const steered = peer.prompt(session, 'say "steered"', STEER);
      await peer.until(() => peer.events.some(({ kind }) => kind === 'pending_prompt_added'));
      stage.daemon.sandbox.model.release();
      assert.deepEqual(await Promise.all([turn, steered]), ['end_turn', 'end_turn']);
      assert.equal(requests.at(-1)?.split('say "steered"').length, 2);
      assert.match(peer.text, /steered$/);
      assert.equal(wasSteered(peer), steers && agent !== 'qwen');

      const long = peer.prompt(session, 'hold 9');
      await peer.hears('9 ');
      const urgent = peer.prompt(session, 'pong', { delivery: 'interrupt' });
      assert.deepEqual(await Promise.all([long, urgent]), ['cancelled', 'end_turn']);
      assert.match(peer.text, /pong$/);
    });

    test('into a usage limit', PATIENCE, async () => {
      const [peer, session] = await stage.open();
      const givesTime = agent === 'claude' || agent === 'codex';
      const reset = Math.ceil(Date.now() / 1000) + (givesTime ? 6 : 3600);
      stage.daemon.sandbox.model.limitedUntil = reset;
      const [limited, queued] = [peer.prompt(session, 'say "first"'), peer.prompt(session, 'say "second"')];
      await assert.rejects(limited);
      const end = peer.events.find(({ kind }) => kind === 'turn_error');
      assert.deepEqual(end?.data.usageLimit, givesTime ? { resetsAt: reset * 1000 } : {}, JSON.stringify(end));
      await (givesTime ? queued.then(() => peer.hears('second')) : assert.rejects(queued));
    });
  });
}

describe('a task is handed over', { skip: agents.length < 2 }, () => {
  const stage = new Stage(agents);
  for (const from of agents) {
    test(`from ${from} to each other agent`, { timeout: agents.length * PATIENCE.timeout }, async () => {
      const peer = await stage.connect('ws');
      const setup = (agent: string): NewSessionRequest => ({
        cwd: stage.cwd,
        mcpServers: [],
        _meta: { acpd: { agent } },
      });
      const { sessionId } = await peer.agent.request('session/new', setup(from));
      for (const word of ['alpha', 'middle', 'omega']) await peer.say(sessionId, `say "\\u0041${word}"`);
      for (const to of agents.filter((other) => other !== from)) {
        const fork = (await peer.agent.request('session/fork', { sessionId, ...setup(to) })) as { sessionId: string };
        const [requests, turn] = [listen(stage), peer.prompt(fork.sessionId, `write ${from}-${to}.txt`)];
        (await peer.question(turn)).answer('reject_once');
        await turn;
        assert.doesNotMatch(await stage.daemon.command('ls', '--json'), /is a recap/);
        for (const part of ['u0041alpha', 'u0041omega', 'Aomega'])
          assert.ok(requests[0].includes(part), `${to}: ${part}`);
      }
    });
  }
});
