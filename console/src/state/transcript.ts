// Folds entries of history and live events, which have one shape, into what the conversation shows.
import type { Block, Plan, RequestParams, ToolCall, Update } from '../api/acp.ts';
import type { Entry } from '../api/protocol.ts';
import type { UsageLimit } from '../api/wire.ts';
import { causeOf } from './cause.ts';
import { counted, type Note, noteOn, noteOnDecision, noteOnUpdate, restoredInWords } from './notes.ts';

/** A longer text goes on in further items, and is shown as it is rather than as Markdown. */
const TEXT_CHARS = 100_000;
const OUTPUT_CHARS = 64 * 1024;

interface Prompt {
  kind: 'prompt';
  promptId?: string;
  name: string | null;
  /** It joined a turn that was running. */
  steered: boolean;
  blocks: Block[];
}

interface Text {
  kind: 'message' | 'thought';
  messageId?: string | null;
  text: string;
  plain: boolean;
}

export interface Tool {
  kind: 'tool';
  call: ToolCall;
  /** Its start lies before what has been read. */
  partial: boolean;
  /** What its terminal has written, up to the event `outputAt`. */
  output: string;
  outputAt: number;
  lastEvent: number;
}

/** A prompt that left the queue without running. Its text is unknown until the page that queued it is read. */
interface Skipped {
  kind: 'skipped';
  promptId: string;
  text?: string;
}

type Body =
  | Prompt
  | Text
  | Tool
  | Skipped
  | ({ kind: 'note'; aside?: true } & Note)
  | { kind: 'failure'; promptId: string; text: string; limit?: UsageLimit | null }
  | { kind: 'recap'; text: string }
  | { kind: 'changes'; text: string; turn?: number }
  | { kind: 'media'; block: Block }
  | { kind: 'plan'; plan: Plan };

/** Items never change: an update replaces one, and keeps its key. */
export type Item = Body & {
  key: number;
  subagent?: string;
  /** The event before its first, where that is known: the history can be read again up to there. */
  after?: number;
  lastEvent?: number;
};

let lastKey = 0;

export function patched(call: ToolCall, patch: ToolCall): ToolCall {
  return { ...call, ...Object.fromEntries(Object.entries(patch).filter(([, value]) => value !== null)) };
}

const sameCall = (item: Item, id: string, subagent?: string): item is Item & Tool =>
  item.kind === 'tool' && item.call.toolCallId === id && item.subagent === subagent;

/** Whether an item parts what comes before it from what comes after. A message goes on past the others. */
const parts = (item: Item): boolean =>
  item.kind !== 'skipped' && !(item.kind === 'note' && item.aside) && !(item.kind === 'tool' && item.partial);

export class Transcript {
  items: Item[] = [];
  /** The last event before those that the items hold. */
  after: number;
  /** What was asked in the requests that are still open, to name their answers. */
  readonly #asked = new Map<string, RequestParams>();
  /** Prompts that were taken from the queue: their end stops nothing. */
  readonly #removed = new Set<string>();
  #origin: Pick<Item, 'subagent' | 'after' | 'lastEvent'> = {};
  #turnEnded = false;
  /** The text of the prompts in the queue. */
  readonly #queued = new Map<string, string>();
  /** The prompt that the agent last took into a turn. Its echo comes next. */
  #steer?: string;
  /** The first item is known to begin here, and not on the page before. */
  #beginsWhole = false;

  constructor(after: number, history: Entry[] = []) {
    this.after = after;
    for (const entry of history) this.take(entry);
  }

  take(entry: Entry, after?: number): void {
    this.#origin = { subagent: entry.extra?.sessionId, after, lastEvent: entry.id };
    try {
      if (entry.kind === 'session_update') this.#update(entry.data, entry);
      else this.#event(entry);
    } catch {
      this.#add({ kind: 'note', tone: 'warning', text: 'The agent sent something that cannot be shown.' });
    }
  }

  /** Puts the page before in front, joining the message and the tool calls that the cut had parted. */
  prepend(earlier: Transcript): void {
    const later = this.items.filter((item) => {
      if (item.kind !== 'tool' || !item.partial) return true;
      const { call, output, outputAt, lastEvent } = item;
      const join = (start: Tool): Tool => ({
        ...start,
        call: patched(start.call, call),
        // A terminal of acpd's repeats its output, and an agent's own adds to it.
        output: outputAt ? output : (start.output + output).slice(-OUTPUT_CHARS),
        outputAt,
        lastEvent,
      });
      return !earlier.#changeTool((other) => sameCall(other, call.toolCallId, item.subagent), join);
    });
    const [end, start] = [earlier.items.findLastIndex(parts), later.findIndex(parts)];
    const [last, first] = [earlier.items[end], later[start]];
    if (last && first && !earlier.#turnEnded && !this.#beginsWhole) {
      const whole = joined(last, first);
      if (whole) {
        later[start] = whole;
        earlier.items.splice(end, 1);
      } else if (isText(first) && goesOn(last, first)) later[start] = { ...first, plain: true };
    }
    const named = (item: Item): Item => {
      if (item.kind === 'prompt' && earlier.#isSteer(item.promptId)) return { ...item, steered: true };
      if (item.kind !== 'skipped' || item.text !== undefined) return item;
      return { ...item, text: earlier.#queued.get(item.promptId) };
    };
    this.items = [...earlier.items, ...later.map(named)];
    this.after = earlier.after;
    this.#beginsWhole = last ? earlier.#beginsWhole : this.#beginsWhole || earlier.#turnEnded;
  }

  /** The items, less a first message whose start has not been read: its Markdown would come out wrong. */
  get shown(): Item[] {
    const unsure = this.after > 0 && !this.#beginsWhole ? this.items.find(parts) : undefined;
    const hidden = unsure && (unsure.kind === 'prompt' || (isText(unsure) && !unsure.plain));
    return this.items.filter((item) => !hidden || item !== unsure);
  }

  /** Shows a first message as it is, where there is no time to read its start. */
  showStartPlain(): void {
    const start = this.items.findIndex(parts);
    const first = this.items[start];
    if (first && isText(first) && !this.shown.includes(first)) this.items[start] = { ...first, plain: true };
  }

  /** One that can be paged backwards while this one moves on. */
  copy(): Transcript {
    const copy = new Transcript(this.after);
    copy.items = [...this.items];
    copy.#beginsWhole = this.#beginsWhole;
    return copy;
  }

  /** Roughly what the items cost to show, in rows. */
  get weight(): number {
    return this.items.reduce((sum, item) => sum + weightOf(item), 0);
  }

  /** Forgets the oldest items, down to about `weight`. Paging backwards brings them again. */
  trim(weight: number): void {
    let excess = this.weight - weight;
    const cut = this.items.findIndex((item) => (excess -= weightOf(item)) < 0 && item.after !== undefined);
    const after = this.items[cut]?.after;
    if (after === undefined) return;
    // No earlier page has the updates that came after the cut.
    const straddling = this.items
      .slice(0, cut)
      .flatMap((item) =>
        item.kind === 'tool' && item.lastEvent > after ? [{ ...item, partial: true, after: undefined }] : [],
      );
    this.items = [...straddling, ...this.items.slice(cut)];
    this.after = after;
    this.#beginsWhole = true;
  }

  #isSteer(promptId?: string): boolean {
    return promptId !== undefined && promptId === this.#steer;
  }

  #add(body: Body): void {
    if (this.#turnEnded && !this.items.some(parts)) this.#beginsWhole = true;
    this.items.push({ ...body, ...this.#origin, key: ++lastKey });
    this.#turnEnded = false;
  }

  #note(note: Note | undefined): void {
    if (note) this.#add({ kind: 'note', ...note });
  }

  #update(update: Update, entry: Entry): void {
    switch (update.sessionUpdate) {
      case 'user_message_chunk': {
        if (this.#origin.subagent) return;
        const { promptId, name = null } = entry.extra?._meta?.acpd ?? {};
        const last = this.items.at(-1);
        if (last?.kind === 'prompt' && last.promptId === promptId) {
          this.items[this.items.length - 1] = {
            ...last,
            blocks: [...last.blocks, update.content],
            lastEvent: entry.id,
          };
        } else
          this.#add({ kind: 'prompt', promptId, name, steered: this.#isSteer(promptId), blocks: [update.content] });
        return;
      }
      case 'agent_message_chunk':
      case 'agent_thought_chunk': {
        // acpd repeats a warning as text, for clients that do not read its events.
        if (update._meta?.acpd?.warning) return;
        if (update.content.type !== 'text') return this.#add({ kind: 'media', block: update.content });
        const kind = update.sessionUpdate === 'agent_message_chunk' ? 'message' : 'thought';
        return this.#text({ kind, messageId: update.messageId, text: update.content.text, plain: false });
      }
      case 'tool_call':
      case 'tool_call_update':
        return this.#tool(update, update.sessionUpdate === 'tool_call', entry.id);
      case 'plan':
      case 'plan_update':
      case 'plan_removed': {
        const plan = update.sessionUpdate === 'plan_update' ? update.plan : update;
        const same = (item: Item): boolean =>
          item.kind === 'plan' && item.plan.planId === plan.planId && item.subagent === this.#origin.subagent;
        this.items = this.items.filter((item) => !same(item));
        if (plan.entries?.length || plan.content) this.#add({ kind: 'plan', plan });
        return;
      }
      case 'session_message': {
        // Both ends report a message. A subagent's reply is its own text, so only what it was told is missing.
        if (!this.#origin.subagent || update.recipientSessionId !== this.#origin.subagent) return;
        const text = (update.content ?? []).map((block) => (block.type === 'text' ? block.text : '')).join('\n');
        return this.#note(text ? { tone: 'quiet', text } : undefined);
      }
      default:
        return this.#note(noteOnUpdate(update));
    }
  }

  #text(chunk: Text): void {
    if (chunk.text.length === 0) return;
    const end = this.items.findLastIndex(parts);
    const last = this.items[end];
    if (!last || this.#turnEnded || !goesOn(last, { ...chunk, ...this.#origin })) {
      return this.#add({ ...chunk, plain: chunk.text.length > TEXT_CHARS });
    }
    if (last.text.length + chunk.text.length > TEXT_CHARS) return this.#add({ ...chunk, plain: true });
    this.items[end] = { ...last, text: last.text + chunk.text, lastEvent: this.#origin.lastEvent };
  }

  #tool(patch: ToolCall, starts: boolean, event: number): void {
    const apply = (tool: Tool): Tool => {
      const next = { ...tool, call: patched(tool.call, patch), lastEvent: event };
      const printed = patch._meta?.terminal_output?.data;
      if (printed) next.output = (next.output + printed).slice(-OUTPUT_CHARS);
      // acpd puts a terminal's output so far into each update that names the terminal.
      for (const part of patch.content ?? []) {
        if (part.type === 'content' && part.content.type === 'text' && part._meta?.acpd?.terminalId) {
          [next.output, next.outputAt] = [part.content.text, event];
        }
      }
      return next;
    };
    if (!starts && this.#changeTool((item) => sameCall(item, patch.toolCallId, this.#origin.subagent), apply)) return;
    const call = { toolCallId: patch.toolCallId };
    this.#add(apply({ kind: 'tool', call, partial: !starts, output: '', outputAt: 0, lastEvent: event }));
  }

  /** Some agents say what a call does only when they ask about it. In history, its later updates are in already. */
  #describe({ toolCallId, title = '', rawInput = null, content }: ToolCall, event: number): void {
    this.#changeTool(
      (item) => item.call.toolCallId === toolCallId,
      (tool) => {
        const call = { ...tool.call, title: title || tool.call.title, rawInput: rawInput ?? tool.call.rawInput };
        return { ...tool, call: content && event > tool.lastEvent ? { ...call, content } : call };
      },
    );
  }

  /** Says whether there was such a tool call. */
  #changeTool(which: (item: Item & Tool) => boolean, change: (tool: Tool) => Tool): boolean {
    const index = this.items.findLastIndex((item) => item.kind === 'tool' && which(item));
    const item = this.items[index];
    if (item?.kind === 'tool') this.items[index] = { ...item, ...change(item) };
    return index >= 0;
  }

  #event(entry: Entry): void {
    const { kind, data, id: event } = entry;
    const shell = 'acpd-shell';
    const write =
      (output: string) =>
      (tool: Tool): Tool =>
        event > tool.outputAt
          ? { ...tool, output: (tool.output + output).slice(-OUTPUT_CHARS), lastEvent: event }
          : tool;
    switch (kind) {
      case 'terminal_output': {
        const shows = ({ call }: Tool): boolean =>
          !!call.content?.some((part) => part.type === 'terminal' && part.terminalId === data.terminalId);
        return void this.#changeTool(shows, write(data.output));
      }
      case 'user_shell_command':
        return this.#tool(
          { toolCallId: shell, title: data.command, kind: 'execute', status: 'in_progress' },
          true,
          event,
        );
      case 'user_shell_output':
        return void this.#changeTool((item) => sameCall(item, shell), write(data.output));
      case 'user_shell_result':
        return this.#tool({ toolCallId: shell, status: data.exitCode === 0 ? 'completed' : 'failed' }, false, event);
      case 'permission_request':
      case 'elicitation_request':
        if (data.toolCall) this.#describe(data.toolCall, event);
        return void this.#asked.set(data.requestId, data);
      case 'pending_prompt_added':
      case 'pending_prompt_changed':
        return void this.#queued.set(data.promptId, data.text);
      case 'mid_turn_message_injected':
        this.#steer = data.promptId;
        return;
      case 'session_warning':
        if (data.code !== 'steer_queued') return this.#note(noteOn(entry));
        // The agent knows nothing of it, and may be in the middle of a block of code.
        return void this.items.push({ kind: 'note', aside: true, tone: 'warning', text: data.message, key: ++lastKey });
      case 'turn_changes': {
        const text = `Turn ${data.turn} changed ${counted(data.files, 'file')}: +${data.added} −${data.removed}`;
        return this.#add({ kind: 'changes', text, turn: data.turn });
      }
      case 'files_restored':
        return this.#add({ kind: 'changes', text: restoredInWords(data) });
      case 'recap_sent':
        return this.#add({ kind: 'recap', text: data.text });
      case 'pending_prompt_completed':
        if (data.state === 'removed') {
          const { promptId } = data;
          this.#removed.add(promptId);
          this.items.push({ kind: 'skipped', promptId, text: this.#queued.get(promptId), key: ++lastKey });
        }
        return void this.#queued.delete(data.promptId);
      case 'permission_resolved':
      case 'elicitation_resolved':
        this.#note(noteOnDecision(data, this.#asked.get(data.requestId)));
        return void this.#asked.delete(data.requestId);
      case 'turn_complete':
      case 'turn_error':
        // A steer ends with its turn, whose own end follows.
        if (this.#removed.delete(data.promptId) || data.steered) return;
        if (kind === 'turn_error') {
          this.#add({ kind: 'failure', promptId: data.promptId, text: causeOf(data.message), limit: data.usageLimit });
        } else this.#note(noteOn(entry));
        this.#turnEnded = true;
        return;
      default:
        return this.#note(noteOn(entry));
    }
  }
}

const isText = (item: Item): item is Item & Text => item.kind === 'message' || item.kind === 'thought';

/** The one item that a page's edge had cut in two, unless these are two, or too long for one. */
function joined(last: Item, first: Item): Item | undefined {
  if (last.kind === 'prompt' && first.kind === 'prompt' && last.promptId === first.promptId) {
    return { ...first, blocks: [...last.blocks, ...first.blocks], after: undefined };
  }
  if (!isText(first) || !goesOn(last, first) || last.text.length + first.text.length > TEXT_CHARS) return undefined;
  return { ...first, text: last.text + first.text, plain: last.plain, after: undefined };
}

function goesOn(item: Item, chunk: Text & Pick<Item, 'subagent'>): item is Item & Text {
  return item.kind === chunk.kind && item.messageId === chunk.messageId && item.subagent === chunk.subagent;
}

const weightOf = (item: Item): number => 1 + ('text' in item ? (item.text?.length ?? 0) / 2000 : 0);
