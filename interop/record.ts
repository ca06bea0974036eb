// Records what real agents send during a small coding task on the mock model: one `session/update` update a line.
// `/project` stands for the workspace, and each tool call's id ends in `$N`, so that a replay can number its rounds.
// A recording holds the agents' own prose, such as Qwen Code's command list, so keep it out of the repository.
//
//   interop/lib/offline node interop/record.ts FILE [AGENT...]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { Readable, Writable } from 'node:stream';
import * as acp from '@agentclientprotocol/sdk';
import { type AgentName, AGENTS, SETUPS } from './lib/agents.ts';
import { PATIENCE } from './lib/daemon.ts';
import { Sandbox } from './lib/sandbox.ts';

const ARGUMENTS: Record<AgentName, string[]> = {
  qwen: ['--acp'],
  gemini: ['--acp'],
  claude: [],
  codex: [],
  opencode: ['acp'],
};

const FILES = {
  'cart.rs': Array.from({ length: 60 }, (_, n) => `\tlet total_${n} = sum(&items, "€\\t${n}"); // 合計\n`).join(''),
  'test.sh': String.raw`for n in $(seq 40); do printf 'test cart::sum_%s ... \033[32mok\033[0m\r\n' $n; done`,
};
const TASK = ['explain', 'read cart.rs', 'edit cart.rs total_59 grand_total', 'write notes.md', 'run sh test.sh'];

function neutral(update: acp.SessionUpdate, { workspace, root }: Sandbox): string {
  // Some titles leave out a path's first slash.
  const text = JSON.stringify(update).replaceAll(workspace.slice(1), 'project').replaceAll(root.slice(1), 'scratch');
  const numbered = 'toolCallId' in update ? update.toolCallId : undefined;
  return numbered ? text.replaceAll(numbered, () => `${numbered}-$N`) : text;
}

async function record(name: AgentName): Promise<string[]> {
  const sandbox = await Sandbox.create(name);
  for (const [file, content] of Object.entries(FILES)) sandbox.write(`workspace/${file}`, content);
  const { workspace: cwd, env, model } = sandbox;
  const { program } = SETUPS[name](model.url);
  const child = spawn(program, ARGUMENTS[name], { cwd, env, stdio: ['pipe', 'pipe', 'ignore'], ...PATIENCE });
  const exited = once(child, 'exit');
  const output = Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>;
  const { readable, writable } = acp.ndJsonStream(Writable.toWeb(child.stdin), output);

  const lines: string[] = [];
  // The client's handlers would see an update only after its schema had dropped the unknown fields.
  const tap = new TransformStream<acp.AnyMessage, acp.AnyMessage>({
    transform(message, next) {
      if (!('method' in message) || message.method !== 'session/update') next.enqueue(message);
      else lines.push(neutral((message.params as acp.SessionNotification).update, sandbox));
    },
  });
  const { agent } = acp
    .client({ name: 'acpd-interop' })
    .onRequest('session/request_permission', ({ params: { options } }) => {
      const { optionId } = options.find(({ kind }) => kind === 'allow_once') ?? options[0];
      return { outcome: { outcome: 'selected', optionId } };
    })
    .connect({ readable: readable.pipeThrough(tap), writable });
  try {
    await agent.request('initialize', { protocolVersion: 1, clientCapabilities: {} });
    const { sessionId } = await agent.request('session/new', { cwd, mcpServers: [] });
    for (const text of TASK) await agent.request('session/prompt', { sessionId, prompt: [{ type: 'text', text }] });
    return lines;
  } finally {
    child.stdin.end();
    child.kill();
    await exited;
    sandbox.remove();
  }
}

const [file, ...names] = process.argv.slice(2);
const agents = AGENTS.filter((agent) => !names.length || names.includes(agent));
if (!file || agents.length < names.length) {
  console.error(`usage: node interop/record.ts FILE [${AGENTS.join('|')}]...`);
  process.exit(2);
}
let recording = '';
for (const agent of agents) {
  const lines = await record(agent);
  console.error(`${agent}: ${lines.length} updates, ${Buffer.byteLength(lines.join(''))} bytes`);
  recording += lines.map((line) => `${line}\n`).join('');
}
writeFileSync(file, recording);
