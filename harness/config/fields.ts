import { distance } from "fastest-levenshtein";
import { literalPattern } from "../../util/text.ts";

// Users' files are loaded without a type check, and a misspelt optional field would be ignored in silence.

/** With those of its classes. No getter is called. */
export function fieldsOf(object: object): [name: string, PropertyDescriptor][] {
  const parent: object | null = Object.getPrototypeOf(object);
  return parent ? [...Object.entries(Object.getOwnPropertyDescriptors(object)), ...fieldsOf(parent)] : [];
}

const plain = (name: string) => name.toLowerCase().replace(/[-_]/g, "");

/** Names a field that resembles a `known` one which the object lacks, unless its own methods use that field. */
export function misspeltField(object: object, known: readonly string[]): string | undefined {
  const fields = fieldsOf(object);
  const absent = known.filter((name) => !(name in object));
  const methods = fields.flatMap(([, { value, get }]) => [value, get].filter((each) => typeof each === "function"));
  for (const [name, { value }] of fields) {
    const meant = absent.find((each) => distance(plain(name), plain(each)) <= Math.floor(each.length / 5));
    if (!meant || known.includes(name)) continue;
    const ownUse = new RegExp(`\\bthis\\??\\.${literalPattern(name)}(?!\\w)`);
    if (methods.some((method) => ownUse.test(String(method)))) continue;
    return `there is no ${typeof value === "function" ? "hook" : "field"} "${name}". Did you mean "${meant}"?`;
  }
  return undefined;
}
