// How each agent is made to do what the scripts need: its tools, modes and settings.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { AgentName } from '../lib/agents.ts';
import { eventually } from '../lib/daemon.ts';
import type { Sandbox } from '../lib/sandbox.ts';
import type { Json } from './recording.ts';
import type { Session } from './session.ts';
import { viewOf } from './view.ts';

type Action = (session: Session) => Promise<void>;

/** An action that is absent is one that the agent does not have. */
export interface Profile {
  /** Switches on the tools that are off by default, and shortens retries. Both sides get the same. */
  configure(sandbox: Sandbox): void;
  askingMode?: string;
  editingMode: string;
  /** Chooses another model, or another effort where the model is not a session's own. */
  chooseModel: Action;
  enterPlan: Action;
  proposePlan?: Action;
  listTodos(session: Session, status: string): Promise<void>;
  delegate(session: Session, prompt: string): Promise<void>;
  ask?: Action;
  /** A command with much output, if the usual one does not suit it. */
  longOutput?: string;
  background(session: Session, command: string): Promise<void>;
  /** Waits for what it does when a background command ends, such as a turn of its own. */
  awaitJobEnd?(session: Session): Promise<unknown>;
  /** Waits for the MCP servers, if a first turn may begin before they are up. */
  awaitMcp?: Action;
  /** Whether one session's MCP servers are offered to the others in its directory. */
  sharesMcp?: boolean;
  echo: Action;
  compact?: string;
  /** The statuses that it retries for minutes, whatever its settings. The model recovers from those. */
  outlasts?: number[];
  /** The commands that look at every session on the machine. */
  surveys?: string[];
  /** Whether it stores only the name of a command that instructs the model. acpd then keeps the session awake. */
  keptAwakeByCommands?: boolean;
  /** A command that it answers without the model. */
  localCommand?: string;
  /** By script, its own proof, where the usual one cannot hold even directly. */
  proofs?: Record<string, RegExp>;
}

function addSettings(sandbox: Sandbox, path: string, more: (settings: Json) => object): void {
  const settings = JSON.parse(readFileSync(join(sandbox.home, path), 'utf8'));
  sandbox.write(join('home', path), { ...settings, ...more(settings) });
}

/** Whether no tool call and no subagent is shown as running. */
const isAtRest = ({ recording }: Session): boolean =>
  !viewOf(recording.traffic).items.some(
    ({ value }) => value.status === 'in_progress' || value.state?.state === 'running',
  );

const PLAN = '# The plan\n\n1. Look\n2. Leap';
const TEXT = { text: 'hello' };
const QUESTION = {
  question: 'Which colour?',
  header: 'Colour',
  options: ['Red', 'Blue'].map((label) => ({ label, description: `Paint it ${label}` })),
};
const todos = (key: string, status: string, more: (index: number) => object = () => ({})) =>
  ['Look', 'Leap'].map((text, index) => ({ [key]: text, status: index ? 'pending' : status, ...more(index) }));

export const PROFILES: Record<AgentName, Profile> = {
  qwen: {
    configure: (sandbox) =>
      addSettings(sandbox, '.qwen/settings.json', ({ modelProviders }) => ({
        tools: {
          todoWrite: { enabled: true },
          // Each session compiles the schema of each tool, which is most of its cost. No script uses these.
          disabled: 'edit glob grep_search notebook_edit list_agents get_goal update_goal enter_plan_mode'.split(' '),
        },
        modelProviders: {
          openai: modelProviders.openai.map((model: object) => ({
            ...model,
            generationConfig: { maxRetries: 0, modalities: { image: true } },
          })),
        },
      })),
    askingMode: 'default',
    editingMode: 'auto-edit',
    chooseModel: (s) => s.setOption('reasoning_effort', 'high'),
    enterPlan: (s) => s.setMode('plan'),
    proposePlan: (s) => s.use('exit_plan_mode', { plan: PLAN }),
    listTodos: (s, status) => s.use('todo_write', { todos: todos('content', status, (id) => ({ id: `${id}` })) }),
    delegate: (s, prompt) =>
      s.use('agent', { description: 'Help out', prompt, subagent_type: 'general-purpose', run_in_background: false }),
    ask: (s) => s.use('ask_user_question', { questions: [QUESTION] }),
    background: (s, command) => s.use('run_shell_command', { command, is_background: true }),
    awaitJobEnd: (s) => s.notification('_qwencode/end_turn'),
    async awaitMcp(s) {
      // acpd does this itself, and passes no such call on.
      const status = () => s.call('qwen/status/session/resources', {});
      if (s.isDirect) await eventually(async () => (await status()).result.mcp.discoveryState === 'completed');
    },
    echo: (s) => s.use('tool_call', { name: 'mcp__demo__echo', arguments: TEXT }),
    compact: 'compress',
    outlasts: [500],
    // It cuts more than this at a place that depends on a pid, and drops what it has not read when a command exits.
    longOutput: 'seq 3000 && sleep 1',
    surveys: ['insight'],
    keptAwakeByCommands: true,
    localCommand: 'tasks',
  },

  gemini: {
    configure: (sandbox) =>
      addSettings(sandbox, '.gemini/settings.json', ({ general }) => ({
        general: { ...general, maxAttempts: 1 },
        // What it keeps of a terminal's long output depends on timing.
        tools: { shell: { enableInteractiveShell: false } },
        // It lists its two skills in whichever order it has read them.
        skills: { disabled: ['antigravity-support'] },
      })),
    editingMode: 'autoEdit',
    chooseModel: (s) => s.call('session/set_model', { modelId: 'gemini-2.5-flash' }),
    enterPlan: (s) => s.setMode('plan'),
    listTodos: (s, status) => s.use('write_todos', { todos: todos('description', status) }),
    delegate: (s, prompt) => s.use('invoke_agent', { agent_name: 'generalist', prompt }),
    background: (s, command) => s.use('run_shell_command', { command, is_background: true }),
    echo: (s) => s.use('mcp_demo_echo', TEXT),
    localCommand: 'about',
    // Over ACP it denies every subagent.
    proofs: { subagent: /denied by policy/ },
  },

  claude: {
    configure({ env }) {
      Object.assign(env, { CLAUDE_CODE_MAX_RETRIES: '1', CLAUDE_CODE_ENABLE_TODO_TOOLS: '1' });
    },
    askingMode: 'default',
    editingMode: 'acceptEdits',
    chooseModel: (s) => s.setOption('model', 'sonnet'),
    enterPlan: (s) => s.setMode('plan'),
    proposePlan: (s) => s.use('ExitPlanMode', { plan: PLAN }),
    listTodos: (s, status) =>
      status === 'completed'
        ? s.use('TaskUpdate', { taskId: '1', status })
        : s.use('TaskCreate', { subject: 'Look', description: 'Look first' }),
    delegate: (s, prompt) =>
      s.use('Agent', { description: 'Help out', prompt, subagent_type: 'general-purpose', run_in_background: false }),
    ask: (s) => s.use('AskUserQuestion', { questions: [{ ...QUESTION, multiSelect: false }] }),
    background: (s, command) => s.use('Bash', { command, run_in_background: true }),
    awaitJobEnd: (s) => s.notification('usage_update'),
    echo: (s) => s.use('mcp__demo__echo', TEXT),
    compact: 'compact',
    surveys: ['insights', 'list-agents', 'team-onboarding'],
    localCommand: 'output-style',
  },

  codex: {
    configure(sandbox) {
      const settings = readFileSync(join(sandbox.home, '.codex/config.toml'), 'utf8')
        .replace('wire_api', 'request_max_retries = 0\nstream_max_retries = 1\nwire_api')
        .concat('\n[tools.update_plan]\nenabled = true\n');
      sandbox.write('home/.codex/config.toml', settings);
    },
    askingMode: 'read-only',
    editingMode: 'workspace-write',
    chooseModel: (s) => s.setOption('reasoning_effort', 'high'),
    enterPlan: (s) => s.setOption('collaboration_mode', 'plan'),
    proposePlan: (s) => s.say(`say ${JSON.stringify(`<proposed_plan>\n${PLAN}\n</proposed_plan>`)}`),
    listTodos: (s, status) => s.use('update_plan', { plan: todos('step', status) }),
    async delegate(s, message) {
      await s.use('multi_agent_v1/spawn_agent', { message });
      // The subagent outlives the turn. It and its parent each ask the model twice.
      const requests = () => s.recording.model.filter(({ step, chore }) => step === s.step && !chore);
      await eventually(() => requests().length >= 4 && isAtRest(s));
    },
    async ask(s) {
      await s.setOption('collaboration_mode', 'plan');
      await s.use('request_user_input', { questions: [{ id: 'colour', ...QUESTION }] });
    },
    background: (s, cmd) => s.use('exec_command', { cmd, yield_time_ms: 250 }),
    awaitJobEnd: (s) => eventually(() => isAtRest(s)),
    awaitMcp: (s) => s.command('mcp'),
    echo: (s) => s.use('mcp__demo/echo', TEXT),
    compact: 'compact',
    localCommand: 'status',
    // It keeps the prompts through a compaction, and answers for a client that has no forms.
    proofs: { compaction: /produced a summary/, question: /colour\W+answers\W+Red|answers\W+\{\}/ },
  },

  opencode: {
    configure: (sandbox) =>
      addSettings(sandbox, '.config/opencode/opencode.json', ({ provider: { mock } }) => {
        const seeing = { modalities: { input: ['text', 'image'], output: ['text'] } };
        return { provider: { mock: { ...mock, models: { 'mock-a': seeing, 'mock-b': seeing } } } };
      }),
    outlasts: [429, 500],
    editingMode: 'build',
    chooseModel: (s) => s.setOption('model', 'mock/mock-b'),
    enterPlan: (s) => s.setMode('plan'),
    listTodos: (s, status) => s.use('todowrite', { todos: todos('content', status, () => ({ priority: 'high' })) }),
    delegate: (s, prompt) => s.use('task', { description: 'Help out', prompt, subagent_type: 'general' }),
    background: (s, command) => s.say(`run ${command} >/dev/null 2>&1 &`),
    sharesMcp: true,
    echo: (s) => s.use('demo_echo', TEXT),
    compact: 'compact',
  },
};
