// What each of the three clients declares, and how it answers an agent.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import type { Json } from './recording.ts';

const zed = {
  fs: { readTextFile: true, writeTextFile: true },
  terminal: true,
  auth: { terminal: true },
  elicitation: { form: {}, url: {} },
  session: { configOptions: { boolean: {} } },
  _meta: { terminal_output: true, 'terminal-auth': true },
};

export const CAPABILITIES = {
  none: {},
  zed,
  all: {
    ...zed,
    plan: {},
    subagents: {},
    session: { ...zed.session, compaction: {}, notices: {}, promptSuggestions: {}, cursors: {} },
    _meta: { ...zed._meta, terminal_output_delta: true },
  },
};
export type ClientName = keyof typeof CAPABILITIES;
export const CLIENTS = Object.keys(CAPABILITIES) as ClientName[];

function fillIn({ properties = {} }: Json = {}): object {
  const choices = Object.entries<Json>(properties).map(([name, field]) => [
    name,
    field.oneOf?.[0].const ?? field.enum?.[0],
  ]);
  return Object.fromEntries(choices);
}

/** A person who allows everything once, and takes the first choice of every question. */
export const ANSWERS: Record<string, (params: Json) => object> = {
  'session/request_permission': ({ options, toolCall }) => ({
    outcome: { outcome: 'selected', optionId: options.find(({ kind }: Json) => kind === 'allow_once').optionId },
    // Qwen asks its questions as a permission request.
    answers: toolCall.rawInput?.questions && { 0: toolCall.rawInput.questions[0].options[0].label },
  }),
  'elicitation/create': ({ requestedSchema }) => ({ action: 'accept', content: fillIn(requestedSchema) }),
  // Gemini cannot create a file that the client calls missing.
  'fs/read_text_file': ({ path }) => ({ content: existsSync(path) ? readFileSync(path, 'utf8') : '' }),
  'fs/write_text_file': ({ path, content }) => {
    writeFileSync(path, content);
    return {};
  },
};
