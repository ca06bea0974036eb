// Turns recordings into lines that can be compared, and finds those that only one side has.
import { flatten } from './normalise.ts';
import type { Json, ModelRequest, Recording } from './recording.ts';
import { type Item, joined, type View, viewOf } from './view.ts';

export type Channel = 'model' | 'disk' | 'shown' | 'load' | 'export';

export interface Difference {
  channel: Channel;
  step?: number;
  /** Starts with `-` if it is missing, `+` if it is extra, and `~` if it came in another order. */
  line: string;
}

/** Splits `lines` into those that `others` has too, and the rest. */
function match(lines: string[], others: string[]): [string[], string[]] {
  const left = new Map<string, number>();
  for (const line of others) left.set(line, (left.get(line) ?? 0) + 1);
  const { both = [], only = [] } = Object.groupBy(lines, (line) => {
    const count = left.get(line) ?? 0;
    left.set(line, count - 1);
    return count > 0 ? 'both' : 'only';
  });
  return [both, only];
}

function differ(expected: string[], got: string[]): string[] {
  const missing = match(expected, got)[1].map((line) => `- ${line}`);
  return [...missing, ...match(got, expected)[1].map((line) => `+ ${line}`)];
}

/** The first line that is out of place, among those that each side has exactly once. */
function disorder(expected: string[], got: string[]): string[] {
  const once = (lines: string[]) =>
    new Set([...Map.groupBy(lines, String)].filter(([, same]) => same.length === 1).map(([line]) => line));
  const [ours, theirs] = [once(expected), once(got)];
  const [first, second] = [[...ours].filter((line) => theirs.has(line)), [...theirs].filter((line) => ours.has(line))];
  const at = first.findIndex((line, index) => line !== second[index]);
  return at < 0 ? [] : [`~ ${second[at]} BEFORE ${first[at]}`];
}

const inOrder = (expected: string[], got: string[]) => [...differ(expected, got), ...disorder(expected, got)];
const asSets = (expected: string[], got: string[]) => differ([...new Set(expected)], [...new Set(got)]);

function requestLines({ body: { messages, input, contents, tools = [], ...rest } }: ModelRequest): string[] {
  const declared = tools.flatMap((tool: Json) => tool.functionDeclarations ?? tool.function ?? tool);
  return [
    ...flatten('request', rest),
    ...declared.flatMap((tool: Json) => flatten(`tool.${tool.name ?? tool.type}`, tool)),
    ...(messages ?? input ?? contents).flatMap(({ role, content, ...more }: Json) =>
      // A string is short for one block of text.
      flatten(role ?? more.type, {
        ...more,
        content: typeof content === 'string' ? { type: 'text', text: content } : content,
      }),
    ),
  ];
}

/** A chore quotes however much of the conversation there was at its moment, so only its kind can be compared. */
function asideLines(request: ModelRequest, shared: boolean): string[] {
  if (request.chore) return [`chore = ${request.chore}`];
  return request.aside || shared ? requestLines(request).map((line) => `aside.${line}`) : [];
}

const itemLines = (items: Item[]) => items.flatMap(({ kind, value }) => flatten(kind, value));
const stateLines = ({ state }: View) => flatten('state', state);
const diskLines = ({ disk }: Recording) => Object.entries(disk).flatMap(([path, text]) => flatten(path, text));

/** What a history is made of. Requests, responses and other notifications are not replayed in ACP. */
function history({ items }: View): Item[] {
  const planOf = ({ kind, value }: Item) => /\bplan(_update)?$/.test(kind) && kind + value.plan?.planId;
  const updates = items.filter(({ kind }) => !kind.includes('/') && kind !== 'script');
  // A client shows only the latest state of a plan.
  return updates.filter((item) => !planOf(item) || item === updates.findLast((one) => planOf(one) === planOf(item)));
}

/** The fields that hold what a person reads. */
const READABLE =
  /^(?!.*(rawOutput|request_permission|claudeCode))[^=]*(\.(text|newText|title|entries\.content|plan\.content)|terminal_output\w*\.data|error\.cause) = /;

function missingFromExport(live: View, exported: string): string[] {
  // Escapes, spaces and emphasis are Markdown's own, and an export has a warning without its mark.
  const bare = (text: string) => text.replaceAll(/[\\\s*]|\[acpd\]/g, '');
  const whole = bare(flatten('', exported).join('').replaceAll(' = ', ''));
  const errors = live.items.filter(({ kind }) => kind === 'session/prompt.error');
  const causes = errors.map((item) => {
    const { data, message } = item.value;
    return { ...item, value: { cause: data?.details ?? data?.message ?? message } };
  });
  return itemLines([...history(live), ...causes])
    .filter((line) => READABLE.test(line) && !whole.includes(bare(line.replace(READABLE, '').replaceAll(' = ', ''))))
    .map((line) => `- ${line}`);
}

/** `shared` is the case of no session, whose traffic has no order and repeats with each process. */
export function compare(direct: Recording, other: Recording, shared: boolean): Difference[] {
  const found: Difference[] = [];
  const note = (channel: Channel, lines: string[], step?: number) => {
    for (const line of new Set(lines)) found.push({ channel, step, line });
  };
  const both = <T>(take: (recording: Recording) => T): [T, T] => [take(direct), take(other)];
  const [expected, live] = both(({ traffic }) => viewOf(traffic));

  // All else would only follow from this.
  const mishap = live.items.find(({ kind }) => kind === 'script');
  if (mishap) return [{ channel: 'shown', step: mishap.step, line: `+ script = ${mishap.value}` }];

  const steps = new Set([direct, other].flatMap(({ traffic }) => traffic.map(({ step }) => step)));
  for (const step of steps) {
    const [ours, theirs] = both(({ model }) =>
      // A subagent may run beside its parent.
      model
        .filter((one) => one.step === step && !one.aside && !one.chore && !shared)
        .toSorted((a, b) => Number(a.isSubagent) - Number(b.isSubagent)),
    );
    if (ours.length !== theirs.length)
      note('model', differ([`requests = ${ours.length}`], [`requests = ${theirs.length}`]), step);
    for (const [index, request] of ours.slice(0, theirs.length).entries()) {
      note('model', inOrder(requestLines(request), requestLines(theirs[index])), step);
    }
    const [before, after] = [expected, live].map(({ items }) => itemLines(items.filter((one) => one.step === step)));
    note('shown', (shared ? asSets : inOrder)(before, after), step);
  }
  note('model', asSets(...both(({ model }) => model.flatMap((request) => asideLines(request, shared)))));
  note('shown', differ(stateLines(expected), stateLines(live)));
  note('disk', differ(...both(diskLines)));

  if (other.loaded) {
    const loaded = viewOf(other.loaded);
    const refusals = loaded.items.filter(({ kind }) => kind === 'session/load.error');
    note('load', inOrder(itemLines(joined(history(live))), itemLines([...refusals, ...joined(history(loaded))])));
    note('load', differ(stateLines(live), stateLines(loaded)));
  }
  if (other.exported !== undefined) note('export', missingFromExport(live, other.exported));
  return found;
}
