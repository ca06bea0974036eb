// What a person has typed. The browser's storage has the only copy, so every tab agrees on it, a closed tab loses
// nothing, and no tab still holds it once its credential has gone. A key is `GROUP:NAME`.
import { type Signal, signal } from '@preact/signals';
import type { Block } from '../api/acp.ts';
import { blobs } from '../api/blobs.ts';
import { CREDENTIAL_KEYS, storedToken } from '../api/credentials.ts';
import { newKey } from '../api/http.ts';
import { browserStorage, tabStorage } from '../api/storage.ts';

/** A block of a message. With `stored`, its data is among the blobs under that key. */
export type Part = Block & { stored?: string };

/** What the storage had no room for, and the credential that it belongs to. */
let overflow = { token: storedToken(), values: new Map<string, unknown>() };
const revisions = new Map<string, Signal<object>>();

function unsaved(): Map<string, unknown> {
  if (overflow.token !== storedToken()) overflow = { token: storedToken(), values: new Map() };
  return overflow.values;
}

/** Whoever reads a key follows the changes to its group. */
function revisionOf(key: string): Signal<object> {
  const [group = ''] = key.split(':');
  const revision = revisions.get(group) ?? signal({});
  revisions.set(group, revision);
  return revision;
}

const allChanged = (): void => revisions.forEach((revision) => (revision.value = {}));
addEventListener('storage', allChanged);
addEventListener('beforeunload', (event) => unsaved().size > 0 && event.preventDefault());

export function kept<T>(key: string): T | undefined {
  void revisionOf(key).value;
  return (unsaved().get(key) as T | undefined) ?? browserStorage.read<T>(key);
}

export function keptIn<T>(group: string): T[] {
  void revisionOf(group).value;
  const keys = new Set([...browserStorage.keys(), ...unsaved().keys()]);
  return [...keys].filter((key) => key.startsWith(`${group}:`)).flatMap((key) => kept<T>(key) ?? []);
}

/** `undefined` removes it. */
export function keep(key: string, value: unknown): void {
  if (browserStorage.write(key, value) || value === undefined) unsaved().delete(key);
  else unsaved().set(key, value);
  revisionOf(key).value = {};
}

/** Leaves nothing of a person in this browser but credentials. */
export async function forgetKept(): Promise<void> {
  unsaved().clear();
  browserStorage.clear(CREDENTIAL_KEYS);
  tabStorage.clear();
  allChanged();
  await blobs.clear().catch(() => {});
}

/** Moves an image's data to the blobs, if the browser takes it. */
export function stow(image: Block & { data: string }): Promise<Part> {
  const stored = newKey();
  return blobs.write(stored, image.data).then(
    () => ({ ...image, data: '', stored }),
    () => image,
  );
}

export async function blockOf({ stored, ...block }: Part): Promise<Block> {
  if (!stored) return block;
  const data = await blobs.read(stored).catch(() => undefined);
  if (data === undefined) throw new Error('The browser no longer has its image.');
  return { ...block, data } as Block;
}

export function release(parts: Part[]): void {
  for (const { stored } of parts) if (stored) blobs.remove(stored).catch(() => {});
}
