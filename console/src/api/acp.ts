// The parts of ACP that the console reads. acpd's own types are generated into wire.ts.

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

/** The daemon says so in the `_meta` of what was too large to send whole. */
interface Shrunk {
  acpd?: { omittedBytes?: number };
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
  _meta?: { qwenQuestions?: QwenQuestion[]; terminal_output?: { data?: string } } & Shrunk;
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
      _meta?: { acpd?: { warning?: string } };
    }
  | ({ sessionUpdate: 'tool_call' | 'tool_call_update' } & ToolCall)
  | ({ sessionUpdate: 'plan' | 'plan_removed' } & Plan)
  | { sessionUpdate: 'plan_update'; plan: Plan }
  | { sessionUpdate: 'available_commands_update'; availableCommands: Command[] }
  | ({ sessionUpdate: 'usage_update' } & Usage)
  | { sessionUpdate: 'notice'; severity: string; title: string; description?: string | null }
  | { sessionUpdate: 'compaction_update'; status: string; error?: string | null }
  | { sessionUpdate: 'session_message'; content?: Block[] | null; recipientSessionId?: string | null }
  | { sessionUpdate: 'subagent_update'; sessionId: string; title?: string | null }
  | { sessionUpdate: 'current_mode_update' | 'config_option_update' | 'session_info_update' };

export interface PermissionOption {
  optionId: string;
  name: string;
  kind: string;
}

export interface Choice {
  const: string | number;
  title?: string;
  description?: string | null;
}

export interface Choices {
  enum?: (string | number)[];
  enumNames?: string[];
  oneOf?: Choice[];
  anyOf?: Choice[];
}

export interface Field extends Choices {
  type: string;
  title?: string | null;
  description?: string | null;
  default?: string | number | boolean | string[] | null;
  items?: Choices;
  format?: string | null;
  pattern?: string | null;
  minLength?: number | null;
  maxLength?: number | null;
  minimum?: number | null;
  maximum?: number | null;
  minItems?: number | null;
  maxItems?: number | null;
  _meta?: { codex?: { isSecret?: boolean } };
}

export interface FormSchema {
  properties?: Record<string, Field>;
  required?: string[] | null;
}

/** The params of a permission request or an elicitation. */
export interface RequestParams {
  toolCall?: ToolCall;
  options?: PermissionOption[];
  message?: string;
  requestedSchema?: FormSchema;
  url?: string;
  _meta?: Shrunk;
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

export interface Modes {
  currentModeId: string;
  availableModes?: { id: string; name: string }[];
}

export interface Models {
  currentModelId: string;
  availableModels?: { modelId: string; name: string }[];
}

/** A session as `session/list` gives it. */
export interface SessionInfo {
  sessionId: string;
  cwd: string;
  title?: string | null;
  updatedAt?: string | null;
}
