// The calls, valid and invalid, that the differential test sends to both daemons.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { files } from './file-scenario.ts';
import { facts, type Probe } from './probe.ts';
import { type Envelope, endOf, isChunk, type Json, say, type Watch } from './watch.ts';

export const MCP_SERVER = { command: process.execPath, args: [join(import.meta.dirname, '../lib/mcp-server.ts')] };
/** Those of the routes that are compared here. */
const TAGS = `health capabilities client_identity client_heartbeat typed_event_schema slow_client_warning
  non_blocking_prompt session_create session_scope_override session_id_override session_load session_resume
  unstable_session_resume session_list session_close session_metadata session_status session_prompt session_cancel
  session_events session_set_model session_approval_mode_control session_context session_context_usage
  session_supported_commands session_tasks session_stats session_transcript session_transcript_pagination session_export
  session_recap session_btw session_shell_command permission_vote session_permission_vote permission_mediation
  workspace_mcp workspace_skills workspace_providers workspace_env workspace_preflight workspace_acp_preheat
  workspace_acp_status workspace_tool_toggle workspace_agent_generate workspace_generation workspace_mcp_restart
  workspace_mcp_manage mcp_server_runtime_mutation mcp_guardrails mcp_guardrail_events mcp_workspace_pool
  mcp_pool_restart workspace_file_read workspace_file_bytes workspace_file_read_cursor`.split(/\s+/);
const CHOSEN_ID = '0a1b2c3d-0000-4000-8000-00000000abcd';
const select = (optionId: string) => ({ outcome: { outcome: 'selected', optionId } });
const typed = (type: string) => (event: Envelope) => event.type === type;
const isTitle = (event: Envelope) =>
  event.type === 'session_metadata_updated' || event.data.update?.sessionUpdate === 'session_info_update';

export interface Controls {
  /** Sends SIGTERM. */
  stop(): Promise<void>;
  killAgents(): void;
}

/** A session with its stream. */
class Talk {
  readonly probe: Probe;
  readonly path: string;
  readonly client: string;
  stream!: Watch;
  #noted = 0;

  constructor(probe: Probe, { sessionId, clientId }: Json) {
    [this.probe, this.path, this.client] = [probe, `/session/${sessionId}`, clientId];
  }

  async open(): Promise<this> {
    this.stream = await this.probe.watch(`${this.path}/events`, { headers: { 'last-event-id': '0' } });
    await this.until('', typed('replay_complete'));
    return this;
  }

  call(step: string, route: string, body?: Json, client = this.client): Promise<Json> {
    const [method, rest = ''] = route.split(' ');
    return this.probe.call(step, `${method} ${this.path}${rest}`, { body, client });
  }

  async prompt(text: string, step = ''): Promise<string> {
    return (await this.call(step, 'POST /prompt', say(text))).promptId;
  }

  find(match: (event: Envelope) => boolean): Promise<Envelope> {
    return this.stream.find(match, this.#noted);
  }

  /** Notes the events since the last call, up to the first match. */
  async until(step: string, match: (event: Envelope) => boolean, isMarker = false): Promise<void> {
    const end = this.stream.events.indexOf(await this.find(match)) + 1;
    const events = this.stream.events.slice(this.#noted, end - Number(isMarker));
    // The agent sends titles whenever it likes.
    if (step)
      this.probe.events(
        `${step}: events`,
        events.filter((event) => !isTitle(event)),
      );
    this.#noted = end;
  }

  /** Notes all events since the last call. A late vote, which changes nothing, marks their end. */
  async settle(step: string): Promise<void> {
    const { requestId } = (await this.stream.find(typed('permission_resolved'))).data;
    await this.call('', `POST /permission/${requestId}`, select('cancel'));
    await this.until(step, typed('permission_already_resolved'), true);
  }
}

async function creation(probe: Probe): Promise<[Talk, string]> {
  const create = (step: string, body: Json, client?: string) => probe.call(step, 'POST /session', { body, client });
  const talk = await new Talk(probe, await create('create', { cwd: probe.sandbox.workspace })).open();
  const other = (await create('attach', {}, 'made-up')).clientId;
  probe.note('attach again', [`same id = ${(await create('attach again', {}, other)).clientId === other}`]);
  await talk.call('detach', 'POST /detach', undefined, other);
  await talk.call('detach anonymously', 'POST /detach', undefined, '');
  await talk.call('detach a stranger', 'POST /detach', undefined, 'never-issued');
  await create('relative cwd', { cwd: 'here' });
  await create('foreign cwd', { cwd: probe.sandbox.home });
  await create('bad scope', { sessionScope: 'per-client' });
  await create('bad id', { sessionId: 'not-a-uuid' });
  await create('bad first mode', { sessionScope: 'thread', approvalMode: 'bold' });
  await create('malformed client', {}, 'no spaces');
  await probe.call('broken JSON', 'POST /session', { raw: '{' });
  const chosen = await create('chosen id', {
    sessionId: CHOSEN_ID.toUpperCase(),
    approvalMode: 'plan',
    modelServiceId: 'none',
  });
  probe.note('chosen id', [`id = ${chosen.sessionId}`]);
  await create('id taken', { sessionId: CHOSEN_ID });
  await probe.call('detach last', `POST /session/${CHOSEN_ID}/detach`, { client: chosen.clientId });
  for (const route of [
    'GET /status',
    'GET /events',
    'GET /export',
    'GET /transcript',
    'POST /cancel',
    'POST /load',
    'DELETE ',
  ]) {
    await probe.call(`no such session: ${route}`, route.replace(' ', ` /session/${CHOSEN_ID.replace('0a', 'ff')}`));
  }
  await probe.call('no such route', 'GET /nowhere');
  await talk.call('heartbeat', 'POST /heartbeat', {});
  await talk.call('heartbeat of a stranger', 'POST /heartbeat', {}, 'never-issued');
  return [talk, other];
}

async function turns(talk: Talk, other: string): Promise<void> {
  await talk.until('turn', endOf(await talk.prompt('stream 3', 'prompt')));
  const invalid = {
    none: {},
    empty: { prompt: [] },
    'no block': { prompt: ['x'] },
    deadline: { ...say('x'), deadlineMs: 0 },
  };
  for (const [name, body] of Object.entries(invalid)) await talk.call(`bad prompt: ${name}`, 'POST /prompt', body);
  await talk.call('prompt of a stranger', 'POST /prompt', say('x'), 'never-issued');

  const running = await talk.prompt('hold 2');
  await talk.find((event) => isChunk(event) && event.data.update.content.text.includes('2'));
  const [removed, queued] = [await talk.prompt('stream 1'), await talk.prompt('pong')];
  await talk.prompt('pong', 'queue full');
  const loaded = await talk.call('', 'POST /load', {});
  talk.probe.events('load in a turn: compactedReplay', loaded.compactedReplay);
  talk.probe.events('load in a turn: liveJournal', loaded.liveJournal);
  await talk.call('pending', 'GET /pending-prompts');
  await talk.call('status while running', 'GET /status');
  await talk.call('remove', `DELETE /pending-prompts/${removed}`, undefined, other);
  await talk.call('remove again', `DELETE /pending-prompts/${removed}`);
  await talk.until('queue', endOf(removed));
  await talk.call('cancel', 'POST /cancel', {}, other);
  await talk.until('cancel', endOf(running));
  await talk.until(
    'queued turn',
    (event) => event.type === 'pending_prompt_completed' && event.data.promptId === queued,
  );

  const writing = await talk.prompt(`write ${talk.probe.sandbox.workspace}/written.txt`);
  const { requestId } = (await talk.find(typed('permission_request'))).data;
  const vote = (step: string, body: Json) => talk.call(step, `POST /permission/${requestId}`, body, other);
  await talk.call('status while waiting', 'GET /status');
  await vote('vote malformed', { outcome: 'yes' });
  await vote('vote not offered', select('__cancelled__'));
  await talk.call('vote unknown', 'POST /permission/none', select('cancel'));
  await talk.probe.call('vote unknown anywhere', 'POST /permission/none', { body: select('cancel') });
  await vote('vote', select('proceed_once'));
  await talk.until('vote', endOf(writing));
  await talk.probe.call('vote late', `POST /permission/${requestId}`, { body: select('cancel') });
  await talk.until('vote late', typed('permission_already_resolved'));
  await talk.call('idle cancel', 'POST /cancel', {});
  await talk.settle('idle cancel');

  await talk.until('failed turn', endOf(await talk.prompt('fail 400')));
  await talk.call('status after a failure', 'GET /status');
  await talk.until('', endOf(await talk.prompt('pong')));
}

async function controls(talk: Talk): Promise<void> {
  const { probe } = talk;
  await talk.call('model missing', 'POST /model', {});
  await talk.call('model unknown', 'POST /model', { modelId: 'none(openai)' });
  await talk.settle('model unknown');
  await talk.call('model', 'POST /model', { modelId: 'mock-b(openai)' });
  await talk.settle('model');
  await talk.call('mode unknown', 'POST /approval-mode', { mode: 'bold' });
  await talk.call('mode bad persist', 'POST /approval-mode', { mode: 'plan', persist: 'yes' });
  await talk.call('mode', 'POST /approval-mode', { mode: 'auto-edit', persist: true });
  await talk.settle('mode');
  const later = new Talk(probe, await probe.call('', 'POST /session', { body: { sessionScope: 'thread' } }));
  probe.note('mode of a later session', [`mode = ${(await later.call('', 'GET /context')).state.modes.currentModeId}`]);
  await later.call('', 'DELETE');
  await talk.call('rename badly', 'PATCH /metadata', { displayName: 7 });
  await talk.call('rename with a control', 'PATCH /metadata', { displayName: 'a\nb' });
  await talk.call('rename', 'PATCH /metadata', { displayName: 'Renamed' });
  await talk.call('shell anonymously', 'POST /shell', { command: 'true' }, '');
  await talk.call('shell empty', 'POST /shell', { command: '' });
  await talk.call('context', 'GET /context');
  probe.events('rename: events', [await talk.find((event) => event.data.displayName === 'Renamed')]);
  await talk.call('shell', 'POST /shell', { command: 'echo out; exit 3' });
  await talk.settle('shell');
  for (const topic of ['context-usage', 'context-usage?detail=true', 'supported-commands', 'tasks', 'stats']) {
    await talk.call(topic, `GET /${topic}`);
  }
  await talk.call('recap', 'POST /recap', {});
  await talk.call('btw', 'POST /btw', { question: 'why?' });
  await talk.call('btw empty', 'POST /btw', { question: ' ' });
  await talk.call('btw long', 'POST /btw', { question: 'x'.repeat(4097) });

  await talk.call('maxQueued', 'GET /events?maxQueued=3');
  const cursors = {
    'up to date': { 'last-event-id': String(talk.stream.events.findLast((event) => event.id)?.id) },
    ahead: { 'last-event-id': '999999' },
    'other epoch': { 'last-event-id': '1', 'x-qwen-event-epoch': CHOSEN_ID },
  };
  for (const [name, headers] of Object.entries(cursors)) {
    const stream = await probe.watch(`${talk.path}/events?snapshot=1`, { headers });
    await stream.find(typed('replay_complete'));
    await stream.find(typed('session_snapshot'));
    stream.stop();
    probe.events(
      `cursor ${name}`,
      stream.events.filter((event) => !event.id),
    );
  }
}

async function workspace(talk: Talk): Promise<void> {
  const { probe, client } = talk;
  const call = (step: string, route: string, body?: Json, as = client) =>
    probe.call(step, route.replace(' ', ' /workspace'), { body, client: as });
  while ((await call('', 'GET /mcp')).discoveryState !== 'completed') await sleep(100);
  for (const topic of [
    'mcp',
    'mcp/demo/tools',
    'mcp/none/tools',
    'skills',
    'providers',
    'tools',
    'env',
    'preflight',
    'acp/status',
  ]) {
    await call(topic, `GET /${topic}`);
  }
  await call('preheat', 'POST /acp/preheat');
  await call('preheat badly', 'POST /acp/preheat?timeoutMs=0');
  await call('restart', 'POST /mcp/demo/restart', {});
  await call('restart unknown', 'POST /mcp/none/restart', {});
  await call('restart bad entry', 'POST /mcp/demo/restart?entryIndex=x', {});
  await call('restart as a stranger', 'POST /mcp/demo/restart', {}, 'never-issued');
  await call('add anonymously', 'POST /mcp/servers', { name: 'more', config: MCP_SERVER }, '');
  await call('add bad name', 'POST /mcp/servers', { name: 'a b', config: MCP_SERVER });
  await call('add no config', 'POST /mcp/servers', { name: 'more' });
  await call('add', 'POST /mcp/servers', { name: 'more', config: MCP_SERVER });
  await call('remove server', 'DELETE /mcp/servers/more');
  await call('remove server again', 'DELETE /mcp/servers/more');
  await call('disable', 'POST /mcp/demo/disable', {});
  await call('restart disabled', 'POST /mcp/demo/restart', {});
  await call('manage unknown', 'POST /mcp/none/enable', {});
  await call('manage badly', 'POST /mcp/demo/polish', {});
  await call('toggle badly', 'POST /tools/web_fetch/enable', { enabled: 'no' });
  await call('toggle', 'POST /tools/web_fetch/enable', { enabled: false });
  await talk.settle('workspace');
  const settings = JSON.parse(readFileSync(join(probe.sandbox.workspace, '.qwen/settings.json'), 'utf8'));
  probe.note('persisted settings', facts(settings.tools, 'tools', true));
  await call('generate agent badly', 'POST /agents/generate', { description: ' ' });
  await call('generate agent', 'POST /agents/generate', { description: 'A reviewer' });
  await call('generate badly', 'POST /generate', {});
  const frames: string = await call('generate', 'POST /generate', { prompt: 'Say something' });
  probe.events(
    'generate: events',
    [...frames.matchAll(/^data: (.*)$/gm)].map((frame) => JSON.parse(frame[1])),
  );
}

async function history(talk: Talk): Promise<void> {
  const { probe } = talk;
  const page = async (step: string, query: string) => {
    const { events, ...rest } = await talk.call('', `GET /transcript?${query}`);
    probe.note(step, facts(rest, 'body'));
    return { events, cursor: encodeURIComponent(rest.nextCursor) };
  };
  probe.events('transcript: events', (await page('transcript', '')).events);
  await page('transcript next', `limit=2&cursor=${(await page('transcript first', 'limit=2')).cursor}`);
  await page('transcript backward', 'limit=2&direction=backward');
  for (const query of ['limit=0', 'limit=501', 'cursor=x', 'direction=up'])
    await talk.call(`transcript ${query}`, `GET /transcript?${query}`);
  for (const format of ['', 'md', 'jsonl', 'pdf'])
    await talk.call(`export ${format}`, `GET /export${format && `?format=${format}`}`);
  const { messages, ...document } = await talk.call('', 'GET /export?format=json');
  const spoken = messages.filter((message: Json) => message.type !== 'system');
  probe.note(
    'export json',
    facts({ ...document, messages: spoken }, 'body').filter((fact) => !fact.includes('.text = ')),
  );

  const listing = `GET /workspace/${encodeURIComponent(probe.sandbox.workspace)}/sessions`;
  const listed = async (step: string) => {
    const { sessions } = await probe.call('', listing);
    probe.note(
      step,
      facts(
        sessions.find((entry: Json) => talk.path.endsWith(entry.sessionId)),
        'entry',
      ),
    );
  };
  const restore = async (step: string, route: string) => {
    const { compactedReplay, liveJournal, ...rest } = await talk.call('', route, {}, '');
    probe.note(step, [
      ...facts(rest, 'body'),
      `replay = ${Array.isArray(compactedReplay) && Array.isArray(liveJournal)}`,
    ]);
  };
  await listed('list open');
  await probe.call('list elsewhere', `GET /workspace/${encodeURIComponent(probe.sandbox.home)}/sessions`);
  await probe.call('list bad cursor', `${listing}?cursor=x`);
  await restore('resume open', 'POST /resume');
  await restore('load open', 'POST /load');
  await talk.settle('');
  await talk.call('close', 'DELETE');
  await talk.until('close', typed('session_closed'));
  await talk.stream.ended;
  await talk.call('close again', 'DELETE');
  await talk.call('status when closed', 'GET /status');
  await talk.call('export when closed', 'GET /export?format=md', undefined, '');
  await listed('list closed');
  await restore('load closed', 'POST /load');
}

/** With the shell on, the first responder deciding, and three prompts at most. */
export async function everyRoute(probe: Probe): Promise<void> {
  await probe.call('health', 'GET /health');
  await probe.call('no token', 'GET /capabilities', { headers: { authorization: '' } });
  const [talk, other] = await creation(probe);
  const { features } = await probe.call('capabilities', 'GET /capabilities');
  probe.note(
    'tags',
    TAGS.filter((tag) => features.includes(tag)),
  );
  await turns(talk, other);
  await probe.call('deep health', 'GET /health?deep=1');
  await controls(talk);
  await workspace(talk);
  await history(talk);
  await files(probe);
}

/** With the shell off, consensus, a prompt deadline and one session at most. */
export async function limits(probe: Probe, daemon: Controls): Promise<void> {
  const talk = await new Talk(probe, await probe.call('', 'POST /session', { body: {} })).open();
  const other = (await probe.call('', 'POST /session', { body: {} })).clientId;
  await probe.call('session limit', 'POST /session', { body: { sessionScope: 'thread' } });
  await talk.call('shell off', 'POST /shell', { command: 'true' });

  const writing = await talk.prompt(`write ${probe.sandbox.workspace}/written.txt`);
  const route = `POST /permission/${(await talk.find(typed('permission_request'))).data.requestId}`;
  await talk.call('consensus anonymously', route, select('cancel'), '');
  await talk.call('consensus first', route, select('cancel'));
  await talk.call('consensus repeat', route, select('proceed_once'));
  await talk.call('consensus second', route, select('cancel'), other);
  await talk.until('consensus', endOf(writing));

  await talk.call('', 'POST /prompt', { ...say('slow 600'), deadlineMs: 1500 });
  await talk.find(typed('turn_error'));
  const cut = talk.stream.events.findIndex(typed('turn_error'));
  await talk.until('', typed('prompt_cancelled'));
  probe.events(
    'deadline: events',
    talk.stream.events.slice(cut).filter((event) => event.type !== 'session_update'),
  );

  // Once this has ended, the agent is done with the cancelled turn, and the next prompt need not wait.
  await talk.until('', endOf(await talk.prompt('pong')));
  const last = await talk.prompt('hold 1');
  await talk.until('', (event) => isChunk(event) && event.promptId === last && event.data.update.content.text === '1 ');
  await daemon.stop();
  await talk.until('stop', typed('session_died'));
}

/** With the prompter deciding. The agent is killed in a turn. */
export async function crash(probe: Probe, daemon: Controls): Promise<void> {
  const talk = await new Talk(probe, await probe.call('', 'POST /session', { body: {} })).open();
  const other = (await probe.call('', 'POST /session', { body: {} })).clientId;
  const writing = await talk.prompt(`write ${probe.sandbox.workspace}/written.txt`);
  const route = `POST /permission/${(await talk.find(typed('permission_request'))).data.requestId}`;
  await talk.call('designated other', route, select('cancel'), other);
  await talk.call('designated prompter', route, select('cancel'));
  await talk.until('designated', endOf(writing));

  const held = await talk.prompt('hold 1');
  await talk.until('', (event) => isChunk(event) && event.promptId === held && event.data.update.content.text === '1 ');
  daemon.killAgents();
  await talk.until('kill', endOf(held));
  // A daemon that keeps the session has no event to say so.
  await Promise.race([talk.stream.ended, sleep(5000)]);
  probe.note('after the kill', [`died = ${talk.stream.events.some(typed('session_died'))}`]);
  const loaded = await talk.call('', 'POST /load', {}, '');
  const again = await new Talk(probe, loaded).open();
  const { data } = await again.stream.find(endOf(await again.prompt('pong')));
  probe.note('prompt after the kill', facts(data, 'data'));
  for (const { stream } of [talk, again]) stream.stop();
}
