// Web storage belongs to one scheme, host and port. The path tells apart daemons behind one proxy.
export const scoped = (key: string): string => `acpd:${new URL('.', location.href).pathname}:${key}`;

/** JSON values in web storage, which may be full or forbidden. */
function shelf(area: () => Storage) {
  const keys = (): string[] => {
    const prefix = scoped('');
    try {
      return Object.keys(area()).flatMap((key) => (key.startsWith(prefix) ? key.slice(prefix.length) : []));
    } catch {
      return [];
    }
  };
  return {
    keys,
    read<T>(key: string): T | undefined {
      try {
        return (JSON.parse(area().getItem(scoped(key)) ?? 'null') as T | null) ?? undefined;
      } catch {
        return undefined;
      }
    },
    /** `undefined` removes the key. Says whether the value was kept. */
    write(key: string, value: unknown): boolean {
      try {
        if (value === undefined) area().removeItem(scoped(key));
        else area().setItem(scoped(key), JSON.stringify(value));
        return true;
      } catch {
        return false;
      }
    },
    clear(besides: string[] = []): void {
      for (const key of keys()) if (!besides.includes(key)) area().removeItem(scoped(key));
    },
  };
}

export const browserStorage = shelf(() => localStorage);
export const tabStorage = shelf(() => sessionStorage);
