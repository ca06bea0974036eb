// Values that are too large for web storage, in IndexedDB. Each call fails where the browser forbids that.
import { scoped } from './storage.ts';

const STORE = 'blobs';

function open(): Promise<IDBDatabase> {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open(scoped(STORE));
    request.addEventListener('upgradeneeded', () => request.result.createObjectStore(STORE));
    request.addEventListener('success', () => resolve(request.result));
    request.addEventListener('error', () => reject(request.error));
  });
}

async function transact<T>(work: (store: IDBObjectStore) => IDBRequest<T>): Promise<T> {
  const database = await open();
  return new Promise<T>((resolve, reject) => {
    const transaction = database.transaction(STORE, 'readwrite');
    const request = work(transaction.objectStore(STORE));
    transaction.addEventListener('complete', () => resolve(request.result));
    transaction.addEventListener('abort', () => reject(transaction.error));
  }).finally(() => database.close());
}

export const blobs = {
  read: (key: string) => transact<string | undefined>((store) => store.get(key)),
  write: (key: string, value: string) => transact((store) => store.put(value, key)),
  remove: (key: string) => transact((store) => store.delete(key)),
  clear: () => transact((store) => store.clear()),
};
