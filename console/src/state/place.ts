// A place in a conversation, as a link names it: `&prompt=EVENT`, `&reply=EVENT` or `&tool=EVENT`.
import type { Item } from './transcript.ts';

const KINDS = { prompt: 'prompt', reply: 'message', tool: 'tool' } as const;

export interface Place {
  kind: Item['kind'];
  /** One of the item's events. */
  eventId: number;
}

export function placeIn(route: URLSearchParams): Place | undefined {
  const places = Object.entries(KINDS).map(([name, kind]) => ({ kind, eventId: Number(route.get(name)) }));
  return places.find(({ eventId }) => Number.isSafeInteger(eventId) && eventId > 0);
}

/** Of the items of that kind, the one that ends soonest after the event. */
export function itemAt(items: readonly Item[], { kind, eventId }: Place): Item | undefined {
  const later = items.filter((item) => item.kind === kind && (item.lastEvent ?? 0) >= eventId);
  return later.toSorted((a, b) => (a.lastEvent ?? 0) - (b.lastEvent ?? 0))[0];
}
