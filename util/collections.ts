/** Groups in order of first appearance. `Map.groupBy` needs Node 21. */
export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, [T, ...T[]]> {
  const groups = new Map<K, [T, ...T[]]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/** The items that agree in every key, in order of first appearance. Several keys are compared as JSON. */
export function partition<T>(items: T[], ...keys: ((item: T) => unknown)[]): [T, ...T[]][] {
  const [only] = keys.length === 1 ? keys : [];
  return [...groupBy(items, only ?? ((item) => JSON.stringify(keys.map((key) => key(item))))).values()];
}

export function mapValues<A, B>(record: Record<string, A>, map: (value: A, key: string) => B): Record<string, B> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value, key)]));
}
