import { useLayoutEffect, useRef } from 'preact/hooks';
import { withoutEscapes } from './format.ts';
import { PlainText } from './markdown.tsx';

const NEAR_END_PX = 16;

/** What a command prints. The box follows its end until the reader scrolls up in it. */
export function LiveOutput({ text }: { text: string }) {
  const box = useRef<HTMLDivElement>(null);
  const end = useRef(0);
  useLayoutEffect(() => {
    const output = box.current;
    if (!output) return;
    const earlierEnd = end.current;
    end.current = output.scrollHeight - output.clientHeight;
    if (output.scrollTop > Math.min(earlierEnd, end.current) - NEAR_END_PX) output.scrollTop = end.current;
  }, [text]);
  return (
    <div class="output live" ref={box} tabindex={0}>
      <PlainText text={withoutEscapes(text).trimEnd()} />
    </div>
  );
}
