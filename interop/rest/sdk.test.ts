// The unmodified `@qwen-code/sdk`, with acpd in front of each agent in $AGENTS.
import assert from 'node:assert/strict';
import { after, before, describe, it } from 'node:test';
import { asKnownDaemonEvent, DaemonClient, type DaemonEvent, type DaemonSession } from '@qwen-code/sdk/daemon';
import { AcpHttpTransport, AcpWsTransport } from '@qwen-code/sdk/daemon/transports';
import type { AgentName } from '../lib/agents.ts';
import { Daemon, PATIENCE } from '../lib/daemon.ts';
import { WRITTEN } from '../lib/model/script.ts';
import { Sandbox } from '../lib/sandbox.ts';
import { type Envelope, endOf, isChunk, say, Watch } from './watch.ts';

/** Resolves once the daemon has accepted the stream. */
function watch(client: DaemonClient, id: string, cursor: { lastEventId?: number; epoch?: string } = {}) {
  return new Promise<Watch & { epoch?: string }>((accepted, refused) => {
    const watching: Watch & { epoch?: string } = new Watch(
      (signal) =>
        client.subscribeEvents(id, {
          ...cursor,
          signal,
          onEpoch: (epoch) => (watching.epoch = epoch),
          onSseStreamAccepted: () => accepted(watching),
        }) as AsyncIterable<Envelope>,
    );
    watching.ended.then(refused, refused);
  });
}

for (const agent of (process.env.AGENTS ?? 'qwen').trim().split(' ') as AgentName[]) {
  describe(`Qwen's SDK in front of ${agent}`, () => {
    let daemon: Daemon, alice: DaemonClient, bob: DaemonClient, a: DaemonSession, b: DaemonSession;
    let cwd: string, id: string, main: Watch & { epoch?: string };
    const step = (name: string, run: () => Promise<void>) => it(name, PATIENCE, run);

    before(async () => {
      daemon = await new Daemon(await Sandbox.create(agent), ['--agent', agent]).start();
      [alice, bob] = [0, 1].map(
        () => new DaemonClient({ baseUrl: daemon.url, token: daemon.token, fetchTimeoutMs: PATIENCE.timeout }),
      );
    });
    after(async () => {
      await daemon.stop();
      daemon.sandbox.remove();
    });

    step('health', async () => assert.equal((await alice.health()).status, 'ok'));
    step('capabilities', async () => {
      const { v, features, workspaceCwd } = await alice.capabilities();
      const wanted = ['create', 'events', 'prompt', 'cancel', 'list', 'close', 'permission_vote'];
      for (const tag of [...wanted.map((name) => `session_${name}`), 'client_heartbeat']) {
        assert.ok(features.includes(tag), tag);
      }
      assert.equal(features.includes('session_recap'), agent === 'qwen');
      assert.deepEqual([v, workspaceCwd], [1, (cwd = daemon.sandbox.workspace)]);
    });
    step('create', async () => {
      a = await alice.createOrAttachSession({ workspaceCwd: cwd });
      id = a.sessionId;
      assert.deepEqual([a.attached, a.workspaceCwd, typeof a.clientId], [false, cwd, 'string']);
    });
    step('subscribe', async () => {
      main = await watch(alice, id);
      assert.ok(main.epoch, 'no X-Qwen-Event-Epoch header');
    });
    step('prompt with streaming', async () => {
      assert.equal((await alice.prompt(id, say('stream 3'), undefined, a.clientId)).stopReason, 'end_turn');
      await main.find((event) => event.type === 'turn_complete');
      const chunks = main.events.filter(isChunk);
      assert.equal(chunks.reduce((text, event) => text + event.data.update.content.text, '').trim(), '1 2 3');
      assert.ok(chunks.length > 1 && chunks.every((event) => event.originatorClientId === a.clientId));
    });
    step('mid-turn messages', async () => {
      const { sessionId, clientId } = await alice.createOrAttachSession({ workspaceCwd: cwd, sessionScope: 'thread' });
      const send = (messageId: string) => alice.enqueueMidTurnMessage(sessionId, 'pong', { messageId, clientId });
      assert.deepEqual(await send('early'), { accepted: false, reason: 'session_idle' });
      const events = await watch(alice, sessionId);
      const turn = alice.prompt(sessionId, say('write steered.txt'), undefined, clientId);
      const { data } = await events.find((event) => event.type === 'permission_request');
      for (const messageId of ['kept', 'kept']) assert.deepEqual(await send(messageId), { accepted: true, messageId });
      if (agent === 'qwen') {
        await send('dropped');
        const waiting = (await alice.getMidTurnMessages(sessionId)).messages;
        assert.deepEqual(waiting.map(Object.values), [
          ['kept', 'pong'],
          ['dropped', 'pong'],
        ]);
        assert.deepEqual(await alice.removeMidTurnMessage(sessionId, 'dropped'), { removed: true });
      }
      const { optionId } = data.options.find(({ kind }: { kind: string }) => kind === 'allow_once');
      await alice.respondToSessionPermission(
        sessionId,
        data.requestId,
        { outcome: { outcome: 'selected', optionId } },
        clientId,
      );
      assert.equal((await turn).stopReason, 'end_turn');
      const [settledMessageIds, promotedMessageIds] = agent === 'gemini' ? [[], ['kept']] : [['kept'], []];
      assert.deepEqual(await alice.getMidTurnMessages(sessionId), {
        messages: [],
        settledMessageIds,
        promotedMessageIds,
      });
      assert.deepEqual(await alice.removeMidTurnMessage(sessionId, 'kept'), { removed: false });
      if (agent !== 'gemini') {
        const injected = await events.find((event) => event.type === 'mid_turn_message_injected');
        assert.ok(asKnownDaemonEvent(injected as DaemonEvent));
      }
      events.stop();
      await alice.closeSession(sessionId, clientId);
    });
    step('second client attach', async () => {
      b = await bob.createOrAttachSession({});
      assert.deepEqual([b.sessionId, b.attached], [id, true]);
      assert.notEqual(b.clientId, a.clientId);
    });
    step('permission vote', async () => {
      const { promptId } = (await alice.promptNonBlocking(id, say(`write ${cwd}/a.txt`), undefined, a.clientId)) as Ids;
      const { requestId, options } = (await main.find((event) => event.type === 'permission_request')).data;
      const { optionId } = options.find((option: { kind: string }) => option.kind === 'allow_once');
      const vote = { outcome: { outcome: 'selected' as const, optionId } };
      assert.equal(await bob.respondToSessionPermission(id, requestId, vote, b.clientId), true);
      assert.equal(await alice.respondToPermission(requestId, vote, a.clientId), false, 'a late vote must get 404');
      assert.deepEqual((await main.find((event) => event.type === 'permission_resolved')).data.outcome, vote.outcome);
      assert.equal((await main.find(endOf(promptId))).data.stopReason, 'end_turn');
      assert.equal((await alice.readWorkspaceFile('a.txt')).content, WRITTEN);
    });
    step('cancel', async () => {
      const { promptId } = (await alice.promptNonBlocking(id, say('slow 600'), undefined, a.clientId)) as Ids;
      await main.find((event) => isChunk(event) && event.promptId === promptId);
      await bob.cancel(id, b.clientId);
      assert.equal((await main.find(endOf(promptId))).data.stopReason, 'cancelled');
    });
    step('Last-Event-ID reconnect', async () => {
      const first = await watch(bob, id);
      const { promptId } = (await alice.promptNonBlocking(id, say('slow 20'), undefined, a.clientId)) as Ids;
      const cursor = (await first.find((event) => isChunk(event) && event.promptId === promptId)).id ?? 0;
      first.stop();
      await main.find((event) => (event.id ?? 0) >= cursor + 3);
      const second = await watch(bob, id, { lastEventId: cursor, epoch: first.epoch });
      const last = (await second.find(endOf(promptId))).id ?? 0;
      await second.find((event) => event.type === 'replay_complete');
      second.stop();
      assert.deepEqual(
        second.events.map((event) => event.id).filter((n) => n !== undefined && n <= last),
        Array.from({ length: last - cursor }, (_, i) => cursor + 1 + i),
      );
      assert.ok(!second.events.some((event) => event.type === 'state_resync_required'));
    });
    step('heartbeat', async () => {
      const beat = await bob.heartbeat(id, b.clientId);
      assert.deepEqual([beat.sessionId, beat.clientId, typeof beat.lastSeenAt], [id, b.clientId, 'number']);
      await assert.rejects(bob.heartbeat(id, 'never-issued'), (error: Refusal) => {
        return error.status === 400 && error.body.code === 'invalid_client_id';
      });
    });
    step('list', async () => {
      assert.equal((await alice.listWorkspaceSessions(cwd)).find((entry) => entry.sessionId === id)?.clientCount, 2);
    });
    step('reports', async () => {
      assert.equal((await alice.sessionContext(id)).sessionId, id);
      assert.ok((await alice.sessionSupportedCommands(id)).availableCommands.length > 0);
      // opencode reports no usage for a model whose limit it does not know.
      if (agent === 'opencode') await assert.rejects(alice.sessionContextUsage(id), { status: 501 });
      else assert.ok((await alice.sessionContextUsage(id)).usage.contextWindowSize > 0);
      assert.equal((await alice.sessionStats(id)).tools.totalCalls, 1);
      assert.ok((await alice.workspaceProviders()).providers.some(({ models }) => models.length > 0));
      assert.match((await alice.exportSession(id, { format: 'md' })).content, /stream 3[^]*1 2 3/);
    });
    step('close', async () => {
      await alice.closeSession(id, a.clientId);
      await main.ended;
      assert.equal(main.events.at(-1)?.type, 'session_closed');
      await assert.rejects(alice.sessionStatus(id), { status: 404 });
    });
    step('events pass the SDK validators', async () => {
      // The SDK has no validator for prompt_cancelled, and rejects it whatever its shape.
      const checked = main.events.filter((event) => event.type !== 'prompt_cancelled');
      assert.deepEqual(
        checked.filter((event) => !asKnownDaemonEvent(event as DaemonEvent)),
        [],
      );
    });

    const transports = {
      AcpHttpTransport: () => new AcpHttpTransport(daemon.url, daemon.token, fetch),
      AcpWsTransport: () => new AcpWsTransport(`${daemon.url.replace('http', 'ws')}/acp`, daemon.token),
    };
    for (const [name, connect] of Object.entries(transports)) {
      step(name, async () => {
        // These transports take a path in the client's own address for a part of each route.
        const baseUrl = new URL(daemon.url).origin;
        const client = new DaemonClient({ baseUrl, token: daemon.token, transport: connect() });
        try {
          assert.equal((await client.health()).status, 'ok');
          const { sessionId } = await client.createOrAttachSession({ workspaceCwd: cwd });
          const events = new Watch(
            (signal) => client.subscribeEvents(sessionId, { signal }) as AsyncIterable<Envelope>,
          );
          assert.equal((await client.prompt(sessionId, say('pong'))).stopReason, 'end_turn');
          await events.find((event) => JSON.stringify(event.data).includes('agent_message_chunk'));
          events.stop();
          // Over HTTP, the SDK misses a reply that overtakes the 202 of its request.
          for (let beat = 0; beat < 100; beat++) assert.equal((await client.heartbeat(sessionId)).sessionId, sessionId);
          assert.equal((await client.sessionContext(sessionId)).sessionId, sessionId);
          assert.equal((await client.workspaceEnv()).workspaceCwd, cwd);
          assert.equal((await client.readWorkspaceFile('a.txt')).content, WRITTEN);
        } finally {
          client.dispose();
        }
      });
    }
  });
}

type Ids = { promptId: string };
type Refusal = { status: number; body: { code: string } };
