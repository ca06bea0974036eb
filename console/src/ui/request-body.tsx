// The part of a request's card that scrolls. A phone draws no scroll bar, so it says when there is more.
import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Icon } from './icon.tsx';

/** Less than this is only padding. */
const SLACK_PX = 6;

export function RequestBody({ children }: { children: ComponentChildren }) {
  const body = useRef<HTMLDivElement>(null);
  const [hasMore, setHasMore] = useState(false);
  useLayoutEffect(() => {
    const box = body.current;
    if (!box) return undefined;
    const measure = (): void => setHasMore(box.scrollHeight - box.scrollTop - box.clientHeight > SLACK_PX);
    const observer = new ResizeObserver(measure);
    for (const element of [box, ...box.children]) observer.observe(element);
    box.addEventListener('scroll', measure, { passive: true });
    return () => observer.disconnect();
  }, []);
  const scrollOn = (): void => body.current?.scrollBy({ top: 0.7 * body.current.clientHeight });
  return (
    <div class="request-window">
      <div class="request-body" tabindex={0} ref={body}>
        <div class="request-parts">{children}</div>
      </div>
      {hasMore && (
        <button type="button" class="link more-below" onClick={scrollOn}>
          More below <Icon name="down" />
        </button>
      )}
    </div>
  );
}
