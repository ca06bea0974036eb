// What every view needs in order to be safe to tap, and to recover by itself.
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { daemonNow, Offline } from '../api/http.ts';
import { type Connection, link } from '../state/connection.ts';
import { messageOf } from '../state/toast.ts';

export const STEADY_MS = 500;
const STATUS_MS = 3000;

/** False just after `target` has changed, when a tap was meant for the one before. */
export function useIsSteady(target: string, before = target): boolean {
  // A target that goes and comes back has changed too.
  const spell = useMemo(() => ({ target }), [target]);
  const [steady, setSteady] = useState(before === target ? spell : undefined);
  useEffect(() => {
    const timer = setTimeout(() => setSteady(spell), STEADY_MS);
    return () => clearTimeout(timer);
  }, [spell]);
  return steady === spell;
}

/** Props for a button that ignores such taps. */
export function useSteady(target: string) {
  const steady = useIsSteady(target);
  return (act: () => void) => ({ 'aria-disabled': !steady, onClick: () => steady && act() });
}

/** Why something failed, and a way to set or clear that. A lost connection is forgotten when it returns. */
export function useProblem(): [string, (error?: unknown) => void] {
  const [error, setError] = useState<unknown>(undefined);
  const online = link.value === 'online';
  useEffect(() => {
    if (online) setError((last: unknown) => (last instanceof Offline ? undefined : last));
  }, [online]);
  return [error ? messageOf(error) : '', setError];
}

/** The time by the daemon's clock. The view is drawn again at each interval. */
export function useNow(intervalMs: number): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick((count) => count + 1), intervalMs);
    return () => clearInterval(timer);
  }, [intervalMs]);
  return daemonNow();
}

/** Keeps the agents and workspaces current while a view shows them, since no event tells of a change. */
export function useFreshStatus(connection: Connection): void {
  useEffect(() => connection.hold(), [connection]);
  useEffect(() => {
    connection.readStatus();
    const timer = setInterval(() => connection.readStatus(), STATUS_MS);
    return () => clearInterval(timer);
  }, [connection]);
}

/** When a change of `what` takes away the element that had the focus, the one at `selector` gets it. */
export function useFocusFallback(what: string, selector: string): void {
  const last = useRef(what);
  useLayoutEffect(() => {
    const lost = document.activeElement === document.body || !document.activeElement?.checkVisibility();
    if (last.current !== what && lost) document.querySelector<HTMLElement>(selector)?.focus({ preventScroll: true });
    last.current = what;
  }, [what, selector]);
}
