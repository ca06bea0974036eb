// Web Push, which reaches this browser while no tab is open.
import { effect, signal, untracked } from '@preact/signals';
import { storedToken } from '../api/credentials.ts';
import { http } from '../api/http.ts';
import { browserStorage } from '../api/storage.ts';
import { me } from './account.ts';
import { home } from './connection.ts';
import { complainUnlessOffline } from './toast.ts';

export interface PushChoice {
  details: boolean;
}

/** The server's public key, if it offers push to this browser. */
export const pushKey = signal<string | null>(null);
/** What the server has taken; `undefined` while push is off. */
export const pushChoice = signal<PushChoice | undefined>(undefined);

const manager = async (): Promise<PushManager> => (await navigator.serviceWorker.ready).pushManager;

async function subscribe(key: string, choice: PushChoice): Promise<void> {
  const pushes = await manager();
  const bytes = Uint8Array.from(atob(key.replaceAll('-', '+').replaceAll('_', '/')), (letter) => letter.charCodeAt(0));
  // A server that has lost its data has a new key.
  const earlier = await pushes.getSubscription();
  const earlierKey = earlier?.options.applicationServerKey;
  if (earlierKey && new Uint8Array(earlierKey).join() !== bytes.join()) await earlier.unsubscribe();
  const subscription = await pushes.subscribe({ userVisibleOnly: true, applicationServerKey: bytes });
  await http('acpd/push', { method: 'PUT', body: { ...subscription.toJSON(), ...choice } });
}

/** Turns push on, changes it, or with `undefined` turns it off. */
export async function choosePush(choice: PushChoice | undefined): Promise<void> {
  if (choice && pushKey.value) {
    await subscribe(pushKey.value, choice);
  } else {
    await http('acpd/push', { method: 'DELETE' });
    await (await (await manager()).getSubscription())?.unsubscribe();
  }
  browserStorage.write('push', choice);
  pushChoice.value = choice;
}

async function renew(): Promise<void> {
  pushKey.value = ((await (await http('acpd/push')).json()) as { key: string | null }).key;
  const chosen = browserStorage.read<PushChoice>('push');
  if (chosen && pushKey.value) await choosePush(Notification.permission === 'granted' ? chosen : undefined);
  else pushChoice.value = undefined;
}

/** A subscription ends with its credential, and a browser may change its address, so each visit states it again. */
export function keepSubscribed(): void {
  if (location.protocol !== 'https:' || !('PushManager' in window)) return;
  let renewed: string | undefined;
  effect(() => {
    if (!me.value || home.link.value !== 'online' || renewed === storedToken()) return;
    renewed = storedToken();
    untracked(renew).catch((error: unknown) => {
      renewed = undefined;
      complainUnlessOffline(error);
    });
  });
}
