// Calls a person back: through the tab's title, and with a browser notification where that is allowed.
import { effect, signal, untracked } from '@preact/signals';
import { hostIn, keyOf } from '../api/address.ts';
import { storedToken } from '../api/credentials.ts';
import type { Summary } from '../api/wire.ts';
import { me, openKey } from './account.ts';
import { pushChoice } from './push.ts';
import { waitingForMe } from './rights.ts';
import { sessionLink } from './route.ts';
import { known, titleOf } from './sessions.ts';
import { isAtWork } from './turns.ts';

/** A request that someone answers at once disturbs nobody. */
const PATIENCE_MS = 3000;

/** Both exist only in a secure context. */
const supported = isSecureContext && 'Notification' in window && 'serviceWorker' in navigator;
export const permission = signal(supported ? Notification.permission : 'denied');
/** The keys of the sessions whose turn ended while nobody looked. */
export const finished = signal<ReadonlySet<string>>(new Set());
/** For screen readers. */
export const announcement = signal('');

const visible = signal(!document.hidden);
const onScreen = (): string | null => (visible.value ? openKey.value : null);
const timers = new Map<string, number>();

/** As a push has it. To the browser of a host's link, sessions come without their host. */
const tagOf = (key: string): string => keyOf({ sessionId: key, host: hostIn(storedToken()) });
const nameOf = (session: Summary): string => [session.host, titleOf(session)].filter(Boolean).join(': ');

export async function askPermission(): Promise<void> {
  permission.value = await Notification.requestPermission();
}

async function notify(session: Summary, body: string): Promise<void> {
  if (permission.value !== 'granted' || (onScreen() === keyOf(session) && document.hasFocus())) return;
  const worker = await navigator.serviceWorker.ready;
  // With one tag for a session, several tabs raise one notification.
  const options = { body, tag: tagOf(keyOf(session)), icon: 'assets/icon.png', data: sessionLink(session) };
  await worker.showNotification(nameOf(session), options);
}

async function withdraw(tag: string): Promise<void> {
  if (permission.value !== 'granted') return;
  for (const shown of await (await navigator.serviceWorker.ready).getNotifications({ tag })) shown.close();
}

function callFor(session: Summary): void {
  const text = `${session.agent} is waiting for an answer`;
  announcement.value = `${nameOf(session)}: ${text}`;
  timers.set(
    keyOf(session),
    setTimeout(() => pushChoice.value || void notify(session, text), PATIENCE_MS),
  );
}

/** Calls for each session that has begun to wait for this person, and takes back the calls of those that no longer do. */
function updateCalls(sessions: Summary[]): void {
  for (const [id, timer] of timers) {
    if (sessions.some((session) => keyOf(session) === id)) continue;
    clearTimeout(timer);
    timers.delete(id);
    void withdraw(tagOf(id));
  }
  for (const session of sessions) if (!timers.has(keyOf(session))) callFor(session);
}

function endOf({ failure, heldUntil }: Summary): string {
  if (failure?.usageLimit || heldUntil) return 'has reached its usage limit';
  return failure ? 'has failed' : 'has finished';
}

function changed(before: Summary | undefined, session: Summary): void {
  const id = keyOf(session);
  const wasAtWork = before && isAtWork(before);
  if (wasAtWork && !isAtWork(session) && session.state !== 'closed') {
    const text = `${session.agent} ${endOf(session)}`;
    const open = openKey.value === id;
    if (open) announcement.value = text;
    if (onScreen() === id || (!open && session.readers > 0)) return;
    finished.value = new Set([...finished.value, id]);
    // An end that nobody reads is pushed.
    if (!pushChoice.value || session.readers > 0) void notify(session, text);
  } else if (!wasAtWork && onScreen() === id && session.state === 'running') {
    announcement.value = `${session.agent} is working`;
  }
}

export function raiseAlerts(): void {
  if (supported) navigator.serviceWorker.register('sw.js').catch(() => (permission.value = 'denied'));
  document.addEventListener('visibilitychange', () => (visible.value = !document.hidden));

  effect(() => {
    if (me.value === null) announcement.value = '';
  });

  waitingForMe.subscribe(updateCalls);

  let earlier: ReadonlyMap<string, Summary> | undefined;
  effect(() => {
    const sessions = known.value;
    for (const [id, session] of sessions ?? []) {
      if (earlier?.get(id) !== session) untracked(() => changed(earlier?.get(id), session));
    }
    earlier = sessions;
  });
  effect(() => {
    const unseen = [...finished.value].filter((id) => id !== onScreen() && known.value?.has(id));
    if (unseen.length < finished.value.size) finished.value = new Set(unseen);
  });
  effect(() => {
    const waiting = waitingForMe.value.length;
    const open = known.value?.get(openKey.value ?? '');
    const news = waiting > 0 ? `(${waiting}) Waiting` : finished.value.size > 0 && '✓ Finished';
    document.title = [news, open && titleOf(open), 'acpd'].filter(Boolean).join(' · ');
  });
}
