// One changed file in a review: its lines, and the comments on them.
import type { ComponentChild } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import type { ChangedFile } from '../api/wire.ts';
import { commentsIn, isAt, type Place, placeAt, setComment } from '../state/comments.ts';
import type { Conversation } from '../state/conversation.ts';
import { changedWords, linesOfPatch, type PatchLine } from '../state/patch.ts';
import { messageOf } from '../state/toast.ts';
import { highlighted } from './code.tsx';
import { revealed } from './format.ts';

/** A file with more changed lines is fetched only on request. */
const LARGE_LINES = 2000;
const SHOWN_LINES = 300;
const SHOWN_CHARS = 2000;

interface Token {
  text: string;
  classes: string;
}

function tokensOf(text: string, language: string): Token[] {
  const html = highlighted(text, language);
  if (!html) return [{ text, classes: '' }];
  const walk = (node: Node, classes: string): Token[] =>
    node instanceof Element
      ? [...node.childNodes].flatMap((child) => walk(child, node.className))
      : [{ text: node.textContent ?? '', classes }];
  const template = document.createElement('template');
  // A template's content is inert, and only its text and class names are used.
  template.innerHTML = html;
  return [...template.content.childNodes].flatMap((node) => walk(node, ''));
}

const visible = (text: string): string =>
  revealed(text.slice(0, SHOWN_CHARS).replace(/\r$/, '')) + (text.length > SHOWN_CHARS ? '…' : '');

function LineText({ line, language }: { line: PatchLine; language: string }) {
  const text = visible(line.text);
  const ranges = line.counterpart === undefined ? [] : changedWords(text, visible(line.counterpart));
  const parts: ComponentChild[] = [];
  let start = 0;
  for (const token of tokensOf(text, language)) {
    const [first, last] = [start, start + token.text.length];
    for (const end of [...ranges.flat().filter((cut) => cut > first && cut < last), last]) {
      const at = start;
      const Tag = ranges.some(([from, to]) => at >= from && at < to) ? 'mark' : 'span';
      if (end > start) parts.push(<Tag class={token.classes}>{text.slice(start, end)}</Tag>);
      start = end;
    }
  }
  if (line.text.endsWith('\r') && line.counterpart?.endsWith('\r') === false) parts.push(<mark>CRLF</mark>);
  return <code>{parts}</code>;
}

interface Props {
  conversation: Conversation;
  file: ChangedFile;
  turn: number | undefined;
  mayComment: boolean;
}

function Lines({ conversation, file: { path }, turn, mayComment }: Props) {
  const [patch, setPatch] = useState<string | Error>();
  const [shown, show] = useState(SHOWN_LINES);
  const [writing, setWriting] = useState<Place>();
  useEffect(() => {
    conversation.call('_acpd/changes/diff', { turn, path }).then(
      (found) => setPatch(found.patch),
      (error: unknown) => setPatch(new Error(messageOf(error))),
    );
  }, [conversation, turn, path]);
  const lines = useMemo(() => (typeof patch === 'string' ? linesOfPatch(patch) : []), [patch]);
  if (typeof patch !== 'string') return <p class={patch ? 'problem' : 'hint'}>{patch?.message ?? 'Loading…'}</p>;
  const [comments, language] = [commentsIn(conversation.key), path.split(/[./]/).at(-1) ?? ''];
  const row = (line: PatchLine, index: number) => {
    if (line.sign === '@') return index > 0 && <hr />;
    if (line.sign === '\\') return <p class="hint">No newline at the end</p>;
    const place = placeAt(path, line.number, line.sign + line.text);
    const [comment, isWriting] = [comments.find((it) => isAt(it, place)), !!writing && isAt(writing, place)];
    const Row = (mayComment ? 'button' : 'div') as 'button';
    return (
      <>
        <Row
          type={mayComment ? 'button' : undefined}
          class="review-line"
          data-sign={line.sign}
          onClick={() => mayComment && setWriting(place)}
        >
          <span class="number">
            {line.number}
            {line.sign}
          </span>
          <LineText line={line} language={language} />
        </Row>
        {(comment || isWriting) && (
          <textarea
            ref={(box) => void (isWriting && !comment && box?.focus())}
            rows={2}
            aria-label={`Comment on line ${line.number}`}
            placeholder="Comment"
            value={comment?.text ?? ''}
            onFocus={() => isWriting || setWriting(place)}
            onInput={(event) => setComment(conversation.key, place, event.currentTarget.value)}
          />
        )}
      </>
    );
  };
  return (
    <div>
      {lines.slice(0, shown).map(row)}
      {lines.length > shown && (
        <button type="button" class="link" onClick={() => show(shown * 5)}>
          Show more ({lines.length - shown} lines left)
        </button>
      )}
    </div>
  );
}

export function ReviewFile({ opens, ...props }: Props & { opens: boolean }) {
  const { path, oldPath, status, added, removed, binary } = props.file;
  const isLarge = added + removed > LARGE_LINES;
  const [open, setOpen] = useState(opens && !isLarge);
  const body = (): ComponentChild => {
    if (binary) return <p class="hint">A binary file was {status}.</p>;
    if (added + removed > 0) return <Lines {...props} />;
    return (
      <p class="hint">{status === 'modified' ? 'Only its mode changed.' : `It was ${status}. No line changed.`}</p>
    );
  };
  return (
    <details class="diff review-file" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary class="code-bar">
        <span class="path">{revealed(oldPath ? `${oldPath} → ${path}` : path)}</span>
        {status !== 'modified' && <span class="status">{status}</span>}
        {isLarge && !open && <span class="status">large: open to see</span>}
        {binary ? (
          <span class="status">binary</span>
        ) : (
          <>
            <span class="added">+{added}</span>
            <span class="removed">−{removed}</span>
          </>
        )}
      </summary>
      {open && body()}
    </details>
  );
}
