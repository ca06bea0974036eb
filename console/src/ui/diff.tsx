import { structuredPatch } from 'diff';
import { useMemo, useState } from 'preact/hooks';
import type { Diff } from '../api/acp.ts';
import { relativeTo, revealed } from './format.ts';

/** Past this many changed lines, finding the shortest diff takes too long: the file shows as replaced. */
const MAX_EDITS = 1000;
const SHOWN_LINES = 200;

const NO_NEWLINE = '\\';

function linesOf(text: string, sign: string): string[] {
  const lines = text ? text.replace(/\n$/, '').split('\n') : [];
  return lines.map((line) => sign + line).concat(text.endsWith('\n') || !text ? [] : NO_NEWLINE);
}

/** Lines that begin with `+`, `-` or a space, `@` between hunks, and `\` after a last line that has no newline. */
function compare(before: string, after: string): string[] {
  const patch = before && structuredPatch('', '', before, after, '', '', { context: 3, maxEditLength: MAX_EDITS });
  const lines = patch
    ? patch.hunks.flatMap((hunk) => ['@'].concat(hunk.lines)).slice(1)
    : [...linesOf(before, '-'), ...linesOf(after, '+')];
  // A part of a file has no last newline on either side, which means nothing.
  const endChanges = !!before && before.endsWith('\n') !== after.endsWith('\n');
  return endChanges ? lines : lines.filter((line) => !line.startsWith(NO_NEWLINE));
}

/** A changed line shows the spaces at its end, and with `marksCrlf` its line ending. */
function Line({ line, marksCrlf }: { line: string; marksCrlf: boolean }) {
  if (line === '@') return <hr />;
  if (line.startsWith(NO_NEWLINE)) return <span class="gap">No newline at the end</span>;
  const text = revealed(line.slice(1).replace(/\r$/, ''));
  if (line.startsWith(' ')) return <span>{text}</span>;
  const [Tag, words] = [line.startsWith('+') ? 'ins' : 'del', text.trimEnd()] as const;
  return (
    <Tag>
      {words}
      {words !== text && <span class="trailing">{text.slice(words.length)}</span>}
      {marksCrlf && line.endsWith('\r') && <span class="gap line-ending">CRLF</span>}
    </Tag>
  );
}

export function DiffView({ diff, cwd }: { diff: Diff; cwd: string }) {
  const lines = useMemo(() => compare(diff.oldText ?? '', diff.newText), [diff.oldText, diff.newText]);
  const [shown, show] = useState(SHOWN_LINES);
  const marksCrlf = useMemo(() => /(?<!\r)\n/.test(`${diff.oldText}${diff.newText}`), [diff.oldText, diff.newText]);
  const count = (sign: string): number => lines.filter((line) => line.startsWith(sign)).length;
  return (
    <div class="diff">
      <div class="code-bar">
        <span class="path">{revealed(relativeTo(cwd, diff.path))}</span>
        <span class="added">+{count('+')}</span>
        <span class="removed">−{count('-')}</span>
      </div>
      <div class="diff-lines">
        {lines.slice(0, shown).map((line) => (
          <Line line={line} marksCrlf={marksCrlf} />
        ))}
      </div>
      {lines.length > shown && (
        <button type="button" class="link" onClick={() => show(shown * 5)}>
          Show more ({lines.length - shown} lines left)
        </button>
      )}
    </div>
  );
}
