// Finds a hit's words in the message that it leads to, which may be many screens long.
import type { Hit } from '../api/wire.ts';

const MAX_RANGES = 200;

/** Highlights the words, and gives the element whose text is most like the snippet. */
export function spot(row: Element, { pieces, snippet }: Hit): Element | undefined {
  const words = new Set(pieces.filter((piece, at) => piece && at % 2 === 1));
  const [texts, ranges] = [document.createTreeWalker(row, NodeFilter.SHOW_TEXT), [] as Range[]];
  while (texts.nextNode() && ranges.length < MAX_RANGES) {
    const text = texts.currentNode as Text;
    for (const word of words) {
      const start = text.data.indexOf(word);
      if (start < 0) continue;
      const range = new Range();
      range.setStart(text, start);
      range.setEnd(text, start + word.length);
      ranges.push(range);
    }
  }
  if ('highlights' in CSS) CSS.highlights.set('hit', new Highlight(...ranges));
  const context = snippet.split(' ');
  const likeness = ({ textContent }: Element): number => context.filter((word) => textContent.includes(word)).length;
  const blocks = ranges.flatMap(({ startContainer }) => startContainer.parentElement?.closest('p, li, pre, div') ?? []);
  return blocks.toSorted((a, b) => likeness(b) - likeness(a))[0];
}
