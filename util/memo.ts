// Each request of an episode is mostly its last one again. Work on that part would make every turn dearer than the last.

/** For objects that never change, such as messages. A value lives as long as its key. */
export function memoized<K extends object, V>(make: (key: K) => V): (key: K) => V {
  const made = new WeakMap<K, V>();
  return (key) => {
    const known = made.get(key);
    if (known !== undefined || made.has(key)) return known as V;
    const value = make(key);
    made.set(key, value);
    return value;
  };
}

/** How many items two lists have in common at their start. */
export function sharedLength<T>(a: readonly T[], b: readonly T[]): number {
  const most = Math.min(a.length, b.length);
  let length = 0;
  while (length < most && a[length] === b[length]) length++;
  return length;
}

/** A `reduce` over items that never change. It goes on from the last list that had the same first item. */
export function runningFold<T extends object, S>(start: () => S, step: (state: S, item: T) => S) {
  const foldOf = memoized((_: T) => ({ seen: [] as T[], states: [start()] }));
  return (items: readonly T[]): S => {
    const [first] = items;
    if (!first) return start();
    const { seen, states } = foldOf(first);
    const kept = sharedLength(seen, items);
    while (seen.length > kept) seen.pop();
    for (let at = kept; at < items.length; at++) {
      states[at + 1] = step(states[at] as S, items[at] as T);
      seen.push(items[at] as T);
    }
    return states[items.length] as S;
  };
}

export function runningSum<T extends object>(measure: (item: T) => number) {
  return runningFold(
    () => 0,
    (sum, item: T) => sum + measure(item),
  );
}
