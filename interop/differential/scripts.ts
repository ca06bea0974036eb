// What a person does. The interruption, if there is one, comes between any two steps.
import { join } from 'node:path';
import { finishJob, startJob } from './job.ts';
import type { Profile } from './profiles.ts';
import type { Entry } from './recording.ts';
import type { Session } from './session.ts';

type Step = (session: Session) => Promise<void>;

export interface Script {
  name: string;
  steps: Step[];
  /** A directory of its own under the workspace, and with it an agent process of its own behind acpd. */
  directory?: string;
  /** It needs a home and a daemon of its own. */
  alone?: boolean;
  mcpServers?: object[];
  /** Text that the client or the model must meet directly, or else the script tries nothing. */
  proof?: RegExp;
}

const all =
  (...actions: (Step | undefined)[]): Step =>
  async (session) => {
    for (const action of actions) await action?.(session);
  };
const say =
  (text: string): Step =>
  (session) =>
    session.say(text);
const command =
  (name: string): Step =>
  (session) =>
    session.command(name);
const write =
  (file: string): Step =>
  (session) =>
    session.say(`write ${join(session.folder, file)}`);
const recall = say('recall');

const IMAGE = {
  type: 'image',
  mimeType: 'image/png',
  data: 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==',
};
const NOTES = { type: 'resource', resource: { uri: 'untitled:notes', text: 'Buy more oats' } };
const MCP_SERVER = {
  name: 'demo',
  command: process.execPath,
  args: [join(import.meta.dirname, '../lib/mcp-server.ts')],
  env: [],
};

export function featureScripts(agent: Profile): Script[] {
  const edit: Step = (s) => s.setMode(agent.editingMode);
  const scripts: (Script | '' | undefined)[] = [
    { name: 'write', steps: [write('first.txt'), write('second.txt')], proof: /"second.txt"/ },
    {
      name: 'settings',
      steps: [all(edit, agent.chooseModel, say('pong')), write('unasked.txt')],
      proof: /"unasked.txt"/,
    },
    {
      name: 'plan',
      steps: [all(agent.enterPlan, say('pong')), all(write('early.txt'), agent.proposePlan), write('late.txt')],
    },
    {
      name: 'todos',
      steps: [(s) => agent.listTodos(s, 'in_progress'), (s) => agent.listTodos(s, 'completed')],
      proof: /"sessionUpdate":"plan|"title":"[^"]*todo/i,
    },
    {
      name: 'subagent',
      proof: /"unasked.txt"/,
      steps: [
        (s) => agent.delegate(s, s.marked(`run touch ${join(s.folder, 'asked.txt')}`)),
        all(edit, (s) => agent.delegate(s, s.marked(`write ${join(s.folder, 'unasked.txt')}`))),
      ],
    },
    agent.ask && {
      name: 'question',
      steps: [agent.ask, recall],
      proof: /Colour\W+Red|colour\W+(answers\W+)?Red|No such tool/,
    },
    { name: 'output', steps: [say(`run ${agent.longOutput ?? 'seq 6000'}`), recall], proof: /\D(1000|5999)\\n/ },
    {
      name: 'background',
      directory: 'jobs',
      steps: [
        all(edit, (s) => startJob(s, (job) => agent.background(s, job))),
        async (s) => {
          if (await finishJob(s)) await agent.awaitJobEnd?.(s);
          await recall(s);
        },
      ],
    },
    { name: 'image', steps: [(s) => s.say('pong', IMAGE), recall], proof: /iVBORw0KGgo/ },
    { name: 'attachment', steps: [(s) => s.say('pong', NOTES), recall], proof: /Buy more oats/ },
    {
      name: 'mcp',
      alone: agent.sharesMcp,
      mcpServers: [MCP_SERVER],
      steps: [all(agent.awaitMcp, agent.echo), agent.echo],
      proof: /echo of hello/,
    },
    agent.compact && {
      name: 'compaction',
      // Without a compaction the model would recall three prompts.
      proof: /"recall [0-2]"/,
      steps: [all(say('explain'), say('heavy')), all(command(agent.compact), say('pong')), recall],
    },
    agent.localCommand && { name: 'command-first', steps: [command(agent.localCommand), recall] },
    ...[400, 401, 403, 429, 500].map((status) => ({
      name: `error-${status}`,
      // A refused sign-in retires the process, which would put its other sessions to sleep.
      directory: status === 401 || status === 403 ? 'strangers' : undefined,
      proof: /mock failure|"error":|recovered|Too Many|high demand/,
      steps: [say(`${agent.outlasts?.includes(status) ? 'flake' : 'fail'} ${status}`), recall],
    })),
  ];
  return scripts
    .filter((script) => typeof script === 'object')
    .map((script) => ({ ...script, proof: agent.proofs?.[script.name] ?? script.proof }));
}

export const commandScript = (agent: Profile, name: string): Script => ({
  name: `/${name}`,
  alone: agent.surveys?.includes(name),
  directory: agent.keptAwakeByCommands && !agent.surveys?.includes(name) ? 'commands' : undefined,
  steps: [
    async (s) => {
      await s.say('pong');
      await s.command(name);
      const asksTheModel = ({ from, message }: Entry) =>
        from === 'agent' && /"usage_update"/.test(JSON.stringify(message));
      const sinceCommand = s.recording.traffic.slice(
        s.recording.traffic.findLastIndex(({ message }) => message.params?.prompt),
      );
      s.working = Boolean(agent.keptAwakeByCommands) && name !== agent.compact && sinceCommand.some(asksTheModel);
      await s.say('stream 2');
    },
    recall,
  ],
});
