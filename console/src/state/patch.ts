// Reads the patch of one file.
import { diffWordsWithSpace } from 'diff';

/** Finding changed words takes time that grows faster than the line. */
const MAX_COMPARED_CHARS = 500;

export type Range = [start: number, end: number];

export interface PatchLine {
  /** `@` begins a hunk, and `\` remarks on the line before it. */
  sign: '+' | '-' | ' ' | '@' | '\\';
  text: string;
  /** Its number in the new file, or in the old one if it was removed. */
  number: number;
  /** The line on the other side that it replaces, or is replaced by. */
  counterpart?: string;
}

export function linesOfPatch(patch: string): PatchLine[] {
  const lines: PatchLine[] = [];
  let [before, after, inHunk] = [0, 0, false];
  for (const line of patch.split('\n')) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)\S* @@ ?(.*)/.exec(line);
    const [sign, text] = [line.charAt(0), line.slice(1)];
    if (hunk) {
      [before, after, inHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      lines.push({ sign: '@', text: hunk[3] ?? '', number: after });
    } else if (!inHunk || !['+', '-', ' ', '\\'].includes(sign)) {
      inHunk = false;
    } else {
      lines.push({ sign: sign as PatchLine['sign'], text, number: sign === '-' ? before : after });
      if (sign === '-' || sign === ' ') before++;
      if (sign === '+' || sign === ' ') after++;
    }
  }
  pairUp(lines);
  return lines;
}

/** Pairs each run of removed lines with the added ones that follow it. */
function pairUp(lines: PatchLine[]): void {
  let [removed, paired]: [PatchLine[], number] = [[], 0];
  for (const line of lines) {
    if (line.sign === '\\') continue;
    if (line.sign !== '+' && (line.sign !== '-' || paired > 0)) [removed, paired] = [[], 0];
    if (line.sign === '-') removed.push(line);
    const other = line.sign === '+' ? removed[paired++] : undefined;
    if (other) [other.counterpart, line.counterpart] = [line.text, other.text];
  }
}

/** Where `text` differs from `other`. Lines that have no word in common have no such places. */
export function changedWords(text: string, other: string): Range[] {
  if (text.length + other.length > 2 * MAX_COMPARED_CHARS) return [];
  const parts = diffWordsWithSpace(other, text).filter(({ removed }) => !removed);
  if (!parts.some(({ added, value }) => !added && value.trim())) return [];
  let end = 0;
  return parts.flatMap(({ added, value }): Range[] => {
    end += value.length;
    return added ? [[end - value.length, end]] : [];
  });
}
