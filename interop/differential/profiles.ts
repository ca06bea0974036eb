// How each agent is made to do what the scripts need: its tools, modes and settings.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { AgentName } from '../lib/agents.ts';
import type { Sandbox } from '../lib/sandbox.ts';
import type { Json } from './recording.ts';
import type { Session } from './session.ts';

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
  background(session: Session, command: string): Promise<void>;
  /** If it starts a turn of its own when a background command ends, the notification that ends that turn. */
  ownTurnEnd?: string;
  /** If a first turn may begin before the MCP servers are up, a command that waits for them. */
  awaitMcp?: string;
  /** Whether one session's MCP servers are offered to the others in its directory. */
  sharesMcp?: boolean;
  echo: Action;
  compact?: string;
  /** The statuses that it retries for minutes, whatever its settings. The model recovers from those. */
  outlasts?: number[];
  /** The commands that look at every session on the machine. */
  surveys?: string[];
  /** A command that it answers without the model. */
  localCommand?: string;
}

function addSettings(sandbox: Sandbox, path: string, more: (settings: Json) => object): void {
  const settings = JSON.parse(readFileSync(join(sandbox.home, path), 'utf8'));
  sandbox.write(join('home', path), { ...settings, ...more(settings) });
}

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
    ownTurnEnd: '_qwencode/end_turn',
    echo: (s) => s.use('tool_call', { name: 'mcp__demo__echo', arguments: TEXT }),
    compact: 'compress',
    outlasts: [500],
    surveys: ['insight'],
    localCommand: 'tasks',
  },

  gemini: {
    configure: (sandbox) =>
      addSettings(sandbox, '.gemini/settings.json', ({ general }) => ({
        general: { ...general, maxAttempts: 1 },
        // What it keeps of a terminal's long output depends on timing.
        tools: { allowed: ['invoke_agent'], shell: { enableInteractiveShell: false } },
      })),
    editingMode: 'autoEdit',
    chooseModel: (s) => s.call('session/set_model', { modelId: 'gemini-2.5-flash' }),
    enterPlan: (s) => s.setMode('plan'),
    listTodos: (s, status) => s.use('write_todos', { todos: todos('description', status) }),
    delegate: (s, prompt) => s.use('invoke_agent', { agent_name: 'generalist', prompt }),
    background: (s, command) => s.use('run_shell_command', { command, is_background: true }),
    echo: (s) => s.use('mcp_demo_echo', TEXT),
    localCommand: 'about',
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
    ownTurnEnd: 'usage_update',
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
    delegate: (s, message) => s.use('multi_agent_v1/spawn_agent', { message }),
    async ask(s) {
      await s.setOption('collaboration_mode', 'plan');
      await s.use('request_user_input', { questions: [{ id: 'colour', ...QUESTION }] });
    },
    background: (s, cmd) => s.use('exec_command', { cmd, yield_time_ms: 250 }),
    awaitMcp: 'mcp',
    echo: (s) => s.use('mcp__demo/echo', TEXT),
    compact: 'compact',
    localCommand: 'status',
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
