// The parts of ACP, and of docs/extensions.md, that the console reads.

export type Role = 'viewer' | 'approver' | 'operator' | 'admin';

export interface Person {
  name?: string | null;
  role: Role;
}

export interface Summary {
  sessionId: string;
  agent: string;
  cwd: string;
  owner: string | null;
  title: string | null;
  state: 'waiting' | 'running' | 'idle' | 'asleep' | 'closed';
  archived: boolean;
  createdAt: number;
  updatedAt: number;
  pendingPrompts: number;
  openRequests: number;
  readers: number;
  participants: Person[];
  failure: { message: string } | null;
}

export interface Status {
  version: string;
  workspaces: string[];
  policy: string;
  agents: { name: string }[];
}

export type Block =
  | { type: 'text'; text: string }
  | { type: 'image' | 'audio'; data: string; mimeType: string }
  | { type: 'resource_link'; name: string; uri: string }
  | { type: 'resource'; resource: { uri: string; text?: string } };

export interface Diff {
  type: 'diff';
  path: string;
  oldText?: string | null;
  newText: string;
}

export type ToolContent =
  | { type: 'content'; content: Block; _meta?: { acpd?: { terminalId?: string } } }
  | { type: 'terminal'; terminalId: string }
  | Diff;

export interface QwenQuestion {
  question: string;
  multiSelect?: boolean;
  options?: { label: string; description?: string }[];
}

export interface ToolCall {
  toolCallId: string;
  title?: string;
  kind?: string;
  status?: string;
  content?: ToolContent[];
  locations?: { path: string }[];
  rawInput?: unknown;
  rawOutput?: unknown;
  _meta?: { qwenQuestions?: QwenQuestion[] };
}

export interface Plan {
  planId?: string;
  entries?: { content: string; status: string }[];
  content?: string;
}

export interface Command {
  name: string;
  description: string;
  input?: { hint?: string } | null;
}

export interface Usage {
  used: number;
  size: number;
  cost?: { amount: number; currency: string } | null;
}

export type Update =
  | {
      sessionUpdate: 'user_message_chunk' | 'agent_message_chunk' | 'agent_thought_chunk';
      content: Block;
      messageId?: string | null;
    }
  | ({ sessionUpdate: 'tool_call' | 'tool_call_update' } & ToolCall)
  | ({ sessionUpdate: 'plan' | 'plan_removed' } & Plan)
  | { sessionUpdate: 'plan_update'; plan: Plan }
  | { sessionUpdate: 'available_commands_update'; availableCommands: Command[] }
  | ({ sessionUpdate: 'usage_update' } & Usage)
  | { sessionUpdate: 'notice'; severity: string; title: string; description?: string | null }
  | { sessionUpdate: 'compaction_update'; status: string }
  | { sessionUpdate: 'subagent_update'; sessionId: string; title?: string | null }
  | { sessionUpdate: 'current_mode_update' | 'config_option_update' | 'session_info_update' };

export interface Authorship {
  promptId?: string;
  idempotencyKey?: string;
  name?: string;
}

export interface Meta {
  acpd?: Authorship;
  qwen?: { eventId?: number; requestId?: string };
}

export interface PermissionOption {
  optionId: string;
  name: string;
  kind: string;
}

export interface Choice {
  const: string;
  title: string;
  description?: string | null;
}

export interface Field {
  type: string;
  title?: string | null;
  description?: string | null;
  default?: string | number | boolean | string[] | null;
  enum?: string[];
  oneOf?: Choice[];
  items?: { enum?: string[]; anyOf?: Choice[] };
  format?: string | null;
  pattern?: string | null;
  minLength?: number | null;
  maxLength?: number | null;
  minimum?: number | null;
  maximum?: number | null;
  minItems?: number | null;
  maxItems?: number | null;
}

export interface FormSchema {
  properties?: Record<string, Field>;
  required?: string[] | null;
}

/** The params of a permission request or an elicitation. */
export interface Question {
  toolCall?: ToolCall;
  options?: PermissionOption[];
  message?: string;
  requestedSchema?: FormSchema;
  url?: string;
}

export interface OpenRequest {
  requestId: string;
  kind: 'permission' | 'elicitation';
  params: Question;
  standing: { quorum: number; votesNeeded: number; optionTallies: Record<string, number> } | null;
}

/** The data of every event that is not an ACP update. */
export interface EventData extends Question {
  requestId?: string;
  outcome?: { optionId?: string; action?: string };
  voterName?: string;
  rule?: string;
  reason?: string;
  promptId?: string;
  state?: string;
  stopReason?: string;
  error?: string;
  terminalId?: string;
  command?: string;
  output?: string;
  exitCode?: number | null;
  _meta?: Meta;
}

export interface Entry {
  id: number;
  kind: string;
  data: Update | EventData;
  /** `sessionId` is a subagent's. */
  extra?: { sessionId?: string; _meta?: Meta };
}

export interface HistoryPage {
  entries: Entry[];
  after: number;
  until: number;
  epoch: string;
}

export interface ConfigValue {
  value: string;
  name: string;
}

export interface ConfigOption {
  id: string;
  name: string;
  category?: string | null;
  type: string;
  currentValue: string | boolean;
  options?: (ConfigValue | { options: ConfigValue[] })[];
}

export interface Options {
  modes?: { currentModeId: string; availableModes?: { id: string; name: string }[] };
  models?: { currentModelId: string; availableModels?: { modelId: string; name: string }[] };
  configOptions?: ConfigOption[];
}

export interface View extends Options {
  session: Summary;
  promptCount: number;
  prompts: { promptId: string; text: string; running: boolean; name?: string }[];
  requests: OpenRequest[];
  epoch: string;
  lastEventId: number;
}
