import { structuredPatch } from 'diff';
import { useMemo, useState } from 'preact/hooks';
import type { Diff } from '../api/acp.ts';
import { relativeTo, revealed } from './format.ts';

/** Past this many changed lines, finding the shortest diff takes too long: the file shows as replaced. */
const MAX_EDITS = 1000;
const SHOWN_LINES = 200;

const linesOf = (text: string, sign: string): string[] =>
  text
    ? text
        .replace(/\n$/, '')
        .split('\n')
        .map((line) => sign + line)
    : [];

/** Lines that begin with `+`, `-` or a space, and `@` between hunks. */
function compare(before: string, after: string): string[] {
  const patch = before && structuredPatch('', '', before, after, '', '', { context: 3, maxEditLength: MAX_EDITS });
  if (!patch) return [...linesOf(before, '-'), ...linesOf(after, '+')];
  return patch.hunks
    .flatMap((hunk) => ['@'].concat(hunk.lines))
    .slice(1)
    .filter((line) => !line.startsWith('\\'));
}

function Line({ line }: { line: string }) {
  const text = revealed(line.slice(1).replace(/\r$/, ''));
  if (line.startsWith('+')) return <ins>{text}</ins>;
  if (line.startsWith('-')) return <del>{text}</del>;
  return line === '@' ? <hr /> : <span>{text}</span>;
}

export function DiffView({ diff, cwd }: { diff: Diff; cwd: string }) {
  const lines = useMemo(() => compare(diff.oldText ?? '', diff.newText), [diff.oldText, diff.newText]);
  const [shown, show] = useState(SHOWN_LINES);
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
          <Line line={line} />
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
