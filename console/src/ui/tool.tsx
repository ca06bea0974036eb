import type { ToolCall, ToolContent } from '../api/acp.ts';
import type { Tool } from '../state/transcript.ts';
import { Content, Fold } from './content.tsx';
import { DiffView } from './diff.tsx';
import { relativeTo, revealed, withoutEscapes } from './format.ts';
import { Icon, type IconName } from './icon.tsx';
import { LiveOutput } from './live-output.tsx';
import { Markdown, PlainText } from './markdown.tsx';

const MARKDOWN_CHARS = 50_000;

const KIND_ICONS = new Map<string | undefined, IconName>([
  ['read', 'file'],
  ['edit', 'edit'],
  ['move', 'edit'],
  ['delete', 'close'],
  ['search', 'search'],
  ['execute', 'terminal'],
  ['think', 'thought'],
  ['fetch', 'globe'],
]);

const STATUS_ICONS = new Map<string | undefined, [IconName, string]>([
  ['in_progress', ['spinner', 'Running']],
  ['completed', ['check', 'Done']],
  ['failed', ['close', 'Failed']],
]);

export function StatusIcon({ status }: { status?: string }) {
  const [name, label] = STATUS_ICONS.get(status) ?? ['circle', 'Pending'];
  return <Icon name={name} label={label} />;
}

/** A call's command line, if it has one, and its other arguments. */
export function commandOf({ rawInput, kind, title }: ToolCall): { line?: string; others: [string, unknown][] } {
  const input = new Map<string, unknown>(Object.entries(typeof rawInput === 'object' ? (rawInput ?? {}) : {}));
  const take = (name: string): string[] => {
    const value = input.get(name);
    if (typeof value !== 'string' && !Array.isArray(value)) return [];
    input.delete(name);
    return typeof value === 'string'
      ? [value]
      : value.map((word) => (/^[\w./=-]+$/.test(word) ? word : JSON.stringify(word)));
  };
  const words = take(input.has('command') ? 'command' : 'cmd');
  const line = words.length > 0 ? [...words, ...take('args')].join(' ') : kind === 'execute' ? title : undefined;
  return { line, others: [...input].filter(([, value]) => !isEmpty(value)) };
}

function Output({ text }: { text: string }) {
  return (
    <div class="output" tabindex={0}>
      <PlainText text={withoutEscapes(text).trimEnd()} />
    </div>
  );
}

const asText = (raw: unknown): string => (typeof raw === 'string' ? raw : JSON.stringify(raw, null, 2));
const isEmpty = (raw: unknown): boolean => !raw || (typeof raw === 'object' && Object.keys(raw).length === 0);

function Part({ part, kind, cwd }: { part: ToolContent; kind?: string; cwd: string }) {
  if (part.type === 'diff') return <DiffView diff={part} cwd={cwd} />;
  if (part.type !== 'content' || part._meta?.acpd?.terminalId) return null;
  if (part.content.type !== 'text') return <Content block={part.content} />;
  // Agents put a program's output here as it is, or in a fence, and their own prose as Markdown.
  const { text } = part.content;
  const fenced = /^(`{3,})\w*\n([^]*)\n\1\s*$/.exec(text)?.[2];
  const prose = (kind === 'think' || kind === 'switch_mode' || kind === 'fetch') && text.length < MARKDOWN_CHARS;
  return prose ? <Markdown text={text} /> : <Output text={fenced ?? text} />;
}

/** All that a call does: its command or arguments, its diffs, and what came of it. */
export function ToolDetails({ call, output, cwd }: { call: ToolCall; output?: string; cwd: string }) {
  const { line: command, others } = commandOf(call);
  const parts = call.content ?? [];
  const explained = command || parts.some((part) => part.type === 'diff') || (call.kind === 'switch_mode' && parts[0]);
  return (
    <>
      {command && <div class="command">{revealed(command)}</div>}
      {command && others.map(([name, value]) => <p class="hint plain">{revealed(`${name}: ${asText(value)}`)}</p>)}
      {!explained && !isEmpty(call.rawInput) && <Output text={revealed(asText(call.rawInput))} />}
      {!explained &&
        isEmpty(call.rawInput) &&
        call.locations?.map(({ path }) => <div class="file-chip">{revealed(relativeTo(cwd, path))}</div>)}
      {parts.map((part) => (
        <Part part={part} kind={call.kind} cwd={cwd} />
      ))}
      {output && <LiveOutput text={output} />}
      {!output && parts.every((part) => part.type === 'terminal') && !isEmpty(call.rawOutput) && (
        <Output text={asText(call.rawOutput)} />
      )}
    </>
  );
}

export function ToolRow({ tool: { call, output, partial }, cwd }: { tool: Tool; cwd: string }) {
  if (partial && !call.title) return null;
  const summary = (
    <>
      <Icon name={KIND_ICONS.get(call.kind) ?? 'tool'} />
      <span class="fold-title">{call.title ?? 'Tool call'}</span>
      <StatusIcon status={call.status} />
    </>
  );
  const edited = call.status === 'completed' && call.content?.some((part) => part.type === 'diff');
  return (
    <Fold class={`tool tool-${call.kind} ${call.status}`} summary={summary} open={edited || output !== ''}>
      {() => <ToolDetails call={call} output={output} cwd={cwd} />}
    </Fold>
  );
}
