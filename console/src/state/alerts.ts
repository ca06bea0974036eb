// Calls a person back: through the tab's title, and with a browser notification where that is allowed.
import { effect, signal, untracked } from '@preact/signals';
import type { Summary } from '../api/wire.ts';
import { mayVote, me } from './account.ts';
import { route, sessionLink } from './route.ts';
import { known, titleOf } from './sessions.ts';

/** A request that someone answers at once disturbs nobody. */
const PATIENCE_MS = 3000;

/** Both exist only in a secure context. */
const supported = isSecureContext && 'Notification' in window && 'serviceWorker' in navigator;
export const permission = signal(supported ? Notification.permission : 'denied');
/** Sessions whose turn ended while nobody looked. */
export const finished = signal<ReadonlySet<string>>(new Set());
/** For screen readers. */
export const announcement = signal('');

const visible = signal(!document.hidden);
const onScreen = (): string | null => (visible.value ? route.value.get('session') : null);
const timers = new Map<string, number>();

export async function askPermission(): Promise<void> {
  permission.value = await Notification.requestPermission();
}

async function notify(session: Summary, body: string): Promise<void> {
  if (permission.value !== 'granted' || (onScreen() === session.sessionId && document.hasFocus())) return;
  const worker = await navigator.serviceWorker.ready;
  // With one tag for a session, several tabs raise one notification.
  const options = { body, tag: session.sessionId, icon: 'assets/icon.png', data: sessionLink(session.sessionId) };
  await worker.showNotification(titleOf(session), options);
}

async function withdraw(tag: string): Promise<void> {
  if (permission.value !== 'granted') return;
  for (const shown of await (await navigator.serviceWorker.ready).getNotifications({ tag })) shown.close();
}

function changed(before: Summary | undefined, session: Summary): void {
  const id = session.sessionId;
  if (before?.state === 'waiting' && session.state !== 'waiting') {
    clearTimeout(timers.get(id));
    timers.delete(id);
    void withdraw(id);
  }
  if (before?.state !== 'waiting' && session.state === 'waiting' && mayVote()) {
    const text = `${session.agent} is waiting for an answer`;
    announcement.value = `${titleOf(session)}: ${text}`;
    timers.set(
      id,
      setTimeout(() => known.value?.has(id) && void notify(session, text), PATIENCE_MS),
    );
  }
  if (before?.pendingPrompts && !session.pendingPrompts && session.state !== 'closed') {
    const text = `${session.agent} ${session.failure ? 'has failed' : 'has finished'}`;
    const open = route.value.get('session') === id;
    if (open) announcement.value = text;
    if (onScreen() === id || (!open && session.readers > 0)) return;
    finished.value = new Set([...finished.value, id]);
    void notify(session, text);
  } else if (!before?.pendingPrompts && session.pendingPrompts && onScreen() === id && session.state === 'running') {
    announcement.value = `${session.agent} is working`;
  }
}

export function raiseAlerts(): void {
  if (supported) navigator.serviceWorker.register('sw.js').catch(() => (permission.value = 'denied'));
  document.addEventListener('visibilitychange', () => (visible.value = !document.hidden));

  effect(() => {
    if (me.value === null) announcement.value = '';
  });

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
    const waiting = [...(known.value?.values() ?? [])].filter((session) => session.state === 'waiting').length;
    const open = known.value?.get(route.value.get('session') ?? '');
    const news = waiting > 0 ? `(${waiting}) Waiting` : finished.value.size > 0 && '✓ Finished';
    document.title = [news, open && titleOf(open), 'acpd'].filter(Boolean).join(' · ');
  });
}
