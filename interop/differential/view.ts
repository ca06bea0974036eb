// Folds a client's traffic into what it shows a person. How text is cut into chunks makes no difference to that.
import type { Entry, Json } from './recording.ts';

export interface Item {
  step: number;
  /** The kind of update, or the method. That of a subagent starts with `subagent.`. */
  kind: string;
  value: Json;
}

export interface View {
  items: Item[];
  /** The latest mode, options, commands and the like. */
  state: Record<string, Json>;
}

/** The field that says which earlier item an update changes. */
const FOLDED_BY: Record<string, string> = {
  tool_call: 'toolCallId',
  subagent_update: 'sessionId',
  compaction_update: 'compactionId',
  session_message: 'messageId',
};
const LATEST = ['available_commands_update', 'session_info_update', 'usage_update', 'prompt_suggestions_update'];
/** What does not part one message from the next on a screen. */
const UNSEEN = /^(?!session\/prompt).*\/|^cursor_update$/;
const OUTPUTS = ['terminal_output', 'terminal_output_delta'];

const isPlain = (value: Json): boolean => value?.constructor === Object;

function merge(old: Json, fresh: Json): Json {
  if (!isPlain(old) || !isPlain(fresh)) return fresh;
  return { ...old, ...Object.fromEntries(Object.keys(fresh).map((key) => [key, merge(old[key], fresh[key])])) };
}

/** A field of an update replaces the old one, but `_meta` adds up, and a terminal appends its output. */
function fold(old: Json, update: Json): Json {
  const meta = merge(old._meta, update._meta ?? old._meta);
  for (const key of OUTPUTS.filter((name) => old._meta?.[name] && update._meta?.[name])) {
    meta[key] = { ...meta[key], data: old._meta[key].data + update._meta[key].data };
  }
  return { ...old, ...update, _meta: meta };
}

const isText = ({ kind, value }: Item): boolean => kind.endsWith('_chunk') && value.content.type === 'text';

/** Makes one message of adjacent chunks. */
export function joined(items: Item[]): Item[] {
  const messages: Item[] = [];
  for (const item of items) {
    const last = messages.findLast(({ kind }) => !UNSEEN.test(kind));
    if (last?.kind === item.kind && isText(last) && isText(item)) {
      const text = last.value.content.text + item.value.content.text;
      last.value = { ...fold(last.value, item.value), content: { ...item.value.content, text } };
    } else {
      messages.push({ ...item });
    }
  }
  return messages;
}

export function viewOf(traffic: Entry[]): View {
  const items: Item[] = [];
  const state: View['state'] = {};
  const folded = new Map<string, Item>();
  const asked = new Map<unknown, Json>();
  let root: string | undefined;

  function settings({ modes, models, configOptions, currentModeId }: Json): void {
    if (modes) state.modes = modes.availableModes;
    if (models) state.models = models.availableModels;
    if (configOptions) state.option = Object.fromEntries(configOptions.map((one: Json) => [one.id, one]));
    // An agent may announce a mode in either of two ways.
    const option = configOptions?.find(({ category }: Json) => category === 'mode');
    state.mode = currentModeId ?? modes?.currentModeId ?? option?.currentValue ?? state.mode;
    if (state.option?.mode) state.option.mode = { ...state.option.mode, currentValue: state.mode };
  }

  function update(step: number, sessionId: string, { sessionUpdate, ...value }: Json): void {
    const name = sessionUpdate.replace('tool_call_update', 'tool_call');
    const own = sessionId === root;
    const kind = own ? name : `subagent.${name}`;
    if (own && /^(current_mode|config_option)_update$/.test(name)) return settings(value);
    // Claude reports a subagent's options from two places, in either order, and only one adds metadata.
    if (name === 'config_option_update') return void (state[kind] = value.configOptions);
    if (LATEST.includes(name))
      return void (state[kind] = name === 'session_info_update' ? fold(state[kind] ?? {}, value) : value);

    const key = FOLDED_BY[name] && `${sessionId} ${name} ${value[FOLDED_BY[name]]}`;
    const earlier = folded.get(key);
    if (earlier) return void (earlier.value = fold(earlier.value, value));

    items.push({ step, kind, value });
    if (key) folded.set(key, items.at(-1) as Item);
  }

  for (const { step, from, message } of traffic) {
    const { id, method, params, result, error } = message;
    if (from === 'script') {
      items.push({ step, kind: 'script', value: message });
    } else if (from === 'client') {
      root ??= params?.sessionId;
      if (method) asked.set(id, params);
      for (const content of params?.prompt ?? []) items.push({ step, kind: 'user_message_chunk', value: { content } });
    } else if (method === 'session/update') {
      update(step, params.sessionId, params.update);
    } else if (method === '_qwen/notify') {
      items.push({ step, kind: `${method}.${params.kind}`, value: params.data });
    } else if (error || method === 'session/prompt' || (!result && params)) {
      items.push({ step, kind: error ? `${method}.error` : method, value: error ?? result ?? params });
    } else if (result) {
      root ??= result.sessionId;
      settings({ currentModeId: asked.get(id)?.modeId, ...result });
    }
  }
  return { items: joined(items), state };
}
