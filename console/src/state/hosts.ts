// Follows the hosts of a hub.
import { computed, effect, untracked } from '@preact/signals';
import { http } from '../api/http.ts';
import type { Host, HostList } from '../api/wire.ts';
import { hostOnScreen, hosts, isHub, mayOperate } from './account.ts';
import { connectionTo, home } from './connection.ts';

const RETRY_MS = 2000;

/** Those on which this person may start a session. */
export const workplaces = computed(() => [...(hosts.value?.values() ?? [])].filter(({ name }) => mayOperate(name)));

export const mayStart = (): boolean => (isHub.value && hosts.value?.size ? workplaces.value.length > 0 : mayOperate());

let isReading = false;
let isStale = false;

function take(listed: Host[]): void {
  const earlier = hosts.value;
  hosts.value = new Map(listed.map((host) => [host.name, host]));
  for (const { name, online } of listed) {
    // A host that went silent may have left a socket that still looks open.
    if (online !== earlier?.get(name)?.online) connectionTo(name).wake();
  }
}

/** One call at a time, however many hosts come and go. */
async function read(): Promise<void> {
  isStale = true;
  if (isReading) return;
  isReading = true;
  while (isStale && isHub.value && home.link.value === 'online') {
    isStale = false;
    try {
      const list = (await (await http('acpd/hosts')).json()) as HostList;
      if (isHub.value) take(list.hosts);
    } catch {
      isStale = true;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  isReading = false;
}

export function followHosts(): void {
  effect(() => {
    if (!isHub.value) hosts.value = undefined;
    else if (home.link.value === 'online') {
      // Nothing that happens after the watch has begun can be missed.
      untracked(() => home.call('_acpd/session/watch', {})).then(read, () => {});
    }
  });
  home.listenFor('_acpd/session/missed', () => void read());
  effect(() => (hostOnScreen.value ? connectionTo(hostOnScreen.value).hold() : undefined));
}
