// What a tool call is given: its command line and every argument, with nothing made invisible.
import type { ToolCall } from '../api/acp.ts';
import { relativeTo, revealed } from './format.ts';
import { PlainText } from './markdown.tsx';

/** Such a run could push what follows it out of sight. */
const BLANK_LINES = /\n((?:[ \t]*\n){3,})/;

/** The field of a diff that an argument of this name may repeat. */
const DIFF_FIELDS = new Map<string, 'path' | 'oldText' | 'newText'>([
  ['file_path', 'path'],
  ['filePath', 'path'],
  ['filepath', 'path'],
  ['path', 'path'],
  ['old_string', 'oldText'],
  ['oldString', 'oldText'],
  ['new_string', 'newText'],
  ['newString', 'newText'],
  ['content', 'newText'],
]);

export const asText = (raw: unknown): string =>
  typeof raw === 'string' && raw.trim() ? raw : JSON.stringify(raw, null, 2);

const quoted = (word: unknown): string =>
  typeof word === 'string' && /^[\w./=-]+$/.test(word) ? word : JSON.stringify(word);

function argumentsOf(raw: unknown): [string, unknown][] {
  if (raw === undefined || raw === null) return [];
  return typeof raw === 'object' && !Array.isArray(raw) ? Object.entries(raw) : [['input', raw]];
}

/** A call's command line, if it has one, and its other arguments. */
export function commandOf({ rawInput, kind, title }: ToolCall): { line?: string; others: [string, unknown][] } {
  const input = new Map(argumentsOf(rawInput));
  const take = (name: string): string[] => {
    const value = input.get(name);
    const words = Array.isArray(value) ? value.map(quoted) : typeof value === 'string' && value ? [value] : [];
    if (words.length > 0) input.delete(name);
    return words;
  };
  const words = take(input.has('command') ? 'command' : 'cmd');
  if (words.length > 0) return { line: [...words, ...take('args')].join(' '), others: [...input] };
  // Some agents give the command only as the title.
  return { line: kind === 'execute' && input.size === 0 ? title : undefined, others: [...input] };
}

/** Whether an argument says only what the call's content shows. */
function isRepeated({ content = [] }: ToolCall, name: string, value: unknown): boolean {
  const field = DIFF_FIELDS.get(name);
  const shows = (part: (typeof content)[number]): boolean =>
    part.type === 'diff'
      ? !!field && part[field] === value
      : name === 'plan' && part.type === 'content' && part.content.type === 'text' && part.content.text === value;
  return typeof value === 'string' && !!content?.some(shows);
}

/** Invisible characters are spelt out, and runs of blank lines are counted. */
export function Literal({ text }: { text: string }) {
  const parts = revealed(text).split(BLANK_LINES);
  return (
    <>
      {parts.map((part, n) =>
        n % 2 === 0 ? <PlainText text={part} /> : <div class="gap">[{part.split('\n').length - 1} blank lines]</div>,
      )}
    </>
  );
}

export function CommandLine({ line }: { line: string }) {
  return (
    <div class="command">
      <Literal text={line} />
    </div>
  );
}

/** The arguments besides the command line, and the files that nothing else names. */
export function Arguments({ call, cwd }: { call: ToolCall; cwd: string }) {
  const { others } = commandOf(call);
  const shown = others.filter(([name, value]) => !isRepeated(call, name, value));
  const named = new Set([
    ...others.map(([, value]) => value),
    ...(call.content ?? []).map((it) => 'path' in it && it.path),
  ]);
  return (
    <>
      {shown.length > 0 && (
        <div class="arguments">
          {shown.map(([name, value]) => (
            <Literal text={`${name}: ${asText(value)}`} />
          ))}
        </div>
      )}
      {call.locations
        ?.filter(({ path }) => !named.has(path))
        .map(({ path }) => (
          <div class="file-chip">{revealed(relativeTo(cwd, path))}</div>
        ))}
    </>
  );
}
