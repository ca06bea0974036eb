import type { ToolCall, ToolContent } from '../api/acp.ts';
import type { Tool } from '../state/transcript.ts';
import { Content, Fold } from './content.tsx';
import { DiffView } from './diff.tsx';
import { relativeTo, withoutEscapes } from './format.ts';
import { Icon, type IconName } from './icon.tsx';
import { LiveOutput } from './live-output.tsx';
import { Markdown, PlainText } from './markdown.tsx';
import { Arguments, asText, CommandLine, commandOf, Literal } from './tool-input.tsx';

const MARKDOWN_CHARS = 50_000;
const BLOCK_TYPES = new Set(['text', 'image', 'audio', 'resource']);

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

function Output({ text }: { text: string }) {
  return (
    <div class="output" tabindex={0}>
      <PlainText text={withoutEscapes(text).trimEnd()} />
    </div>
  );
}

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

/** A part of a call that is yet to be approved. Only a plan is Markdown, which leaves some of its text out. */
function AskedPart({ part, kind, cwd }: { part: ToolContent; kind?: string; cwd: string }) {
  if (part.type === 'terminal') return null;
  if (part.type === 'diff') {
    return (
      <>
        {!part.oldText && <p class="caution">This is the whole file. If it exists, all that it holds is replaced.</p>}
        <DiffView diff={part} cwd={cwd} />
      </>
    );
  }
  const block = part.type === 'content' ? part.content : undefined;
  if (block?.type === 'text' && kind !== 'switch_mode') {
    return (
      <div class="output">
        <Literal text={block.text} />
      </div>
    );
  }
  if (block?.type === 'resource_link') return <Literal text={`${block.name}: ${block.uri}`} />;
  if (block && BLOCK_TYPES.has(block.type)) return <Part part={part} kind={kind} cwd={cwd} />;
  return <p class="caution">A part of the type “{(block ?? part).type}” cannot be shown here.</p>;
}

/** What the rest of a call would not make plain. */
function cautionOn({ kind, rawInput, content }: ToolCall): string | undefined {
  const input = (rawInput ?? {}) as Record<string, unknown>;
  if (input.replace_all === true || input.replaceAll === true) {
    return 'Every match in the file changes, however many there are.';
  }
  const isBare = isEmpty(rawInput) && !content?.length;
  return kind === 'edit' && isBare ? 'The request does not say what would change.' : undefined;
}

/** All that a call would do, for someone who is to approve it. The command comes first, so it is always in view. */
export function AskedCall({ call, cwd }: { call: ToolCall; cwd: string }) {
  const { line } = commandOf(call);
  const parts = call.content ?? [];
  const paths = parts.flatMap((part) => (part.type === 'diff' ? [part.path, relativeTo(cwd, part.path)] : []));
  const caution = cautionOn(call);
  return (
    <>
      {line && <CommandLine line={line} />}
      {call.title && call.title !== line && !paths.includes(call.title) && (
        <div class={line ? 'hint' : 'request-title'}>
          <Literal text={call.title} />
        </div>
      )}
      {caution && <p class="caution">{caution}</p>}
      {parts.map((part) => (
        <AskedPart part={part} kind={call.kind} cwd={cwd} />
      ))}
      <Arguments call={call} cwd={cwd} />
    </>
  );
}

/** All that a call does: its command and arguments, its diffs, and what came of it. */
function ToolDetails({ call, output, cwd }: { call: ToolCall; output?: string; cwd: string }) {
  const { line } = commandOf(call);
  const parts = call.content ?? [];
  return (
    <>
      {line && <CommandLine line={line} />}
      <Arguments call={call} cwd={cwd} />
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
