import { createRequire } from "node:module";
import type { AnyNode } from "acorn";

// Which options a component's code reads, from its syntax. A hook may read one only late in an episode, so running
// the factory does not show it. Names are matched without regard to scope, which can only find more reads.

/** The keys that are read of a value. `UNKNOWN` stands for a use that is not followed, such as passing it on. */
type Reads = (string | typeof UNKNOWN)[];
const UNKNOWN = undefined;

class Syntax {
  readonly root: AnyNode;
  /** Each node, with its ancestors from the root down. Patterns' parts that only declare a name are left out. */
  readonly #ancestors = new Map<AnyNode, AnyNode[]>();

  constructor(code: string) {
    const require = createRequire(import.meta.url);
    const { parse } = require("acorn") as typeof import("acorn");
    const { ancestor } = require("acorn-walk") as typeof import("acorn-walk");
    this.root = parse(code, { ecmaVersion: "latest", allowAwaitOutsideFunction: true });
    const keep = (node: AnyNode, _: unknown, path: AnyNode[]) => void this.#ancestors.set(node, path.slice(0, -1));
    ancestor(this.root, { Identifier: keep, MemberExpression: keep, ObjectPattern: keep });
  }

  /** The reads of every `X.options`, and of every `{ options }` in a pattern. */
  readsOfOptionsFields(): Reads {
    return [...this.#ancestors].flatMap(([node, ancestors]) => {
      if (node.type === "MemberExpression") {
        const isExport = node.object.type === "Identifier" && node.object.name === "exports";
        return keyOf(node.property, node.computed) === "options" && !isExport ? this.#readsAt(node) : [];
      }
      if (node.type !== "ObjectPattern") return [];
      return node.properties.flatMap((each) =>
        each.type === "Property" && keyOf(each.key, each.computed) === "options"
          ? this.readsInto(each.value, scopeOf(ancestors))
          : [],
      );
    });
  }

  /** The reads of a value that is assigned to `pattern`. */
  readsInto(pattern: AnyNode, scope: AnyNode): Reads {
    if (pattern.type === "AssignmentPattern") return this.readsInto(pattern.left, scope);
    if (pattern.type === "Identifier") return this.#uses(pattern, scope).flatMap((use) => this.#readsAt(use));
    if (pattern.type !== "ObjectPattern") return [UNKNOWN];
    return pattern.properties.flatMap((each) => {
      if (each.type !== "Property") return [UNKNOWN];
      const target = each.value.type === "AssignmentPattern" ? each.value.left : each.value;
      const unused = target.type === "Identifier" && this.#uses(target, scope).length === 0;
      return unused ? [] : [keyOf(each.key, each.computed)];
    });
  }

  #uses({ name }: { name: string }, scope: AnyNode): AnyNode[] {
    const found = [...this.#ancestors].filter(
      ([node, ancestors]) => node.type === "Identifier" && node.name === name && ancestors.includes(scope),
    );
    return found.map(([node]) => node);
  }

  #readsAt(expression: AnyNode): Reads {
    const ancestors = this.#ancestors.get(expression) ?? [];
    const parent = ancestors.at(-1);
    if (parent?.type === "MemberExpression" && parent.object === expression) {
      const key = keyOf(parent.property, parent.computed);
      // `options.hasOwnProperty("keep")` reads a key without naming it as a field.
      return [key && key in Object.prototype ? UNKNOWN : key];
    }
    const isDestructured = parent?.type === "VariableDeclarator" && parent.id.type === "ObjectPattern";
    return isDestructured ? this.readsInto(parent.id, scopeOf(ancestors)) : [UNKNOWN];
  }
}

function keyOf(key: AnyNode, computed: boolean): Reads[number] {
  if (key.type === "Literal") return String(key.value);
  return key.type === "Identifier" && !computed ? key.name : UNKNOWN;
}

/** The innermost function, or else the file. */
const scopeOf = (ancestors: AnyNode[]) => ancestors.findLast((node) => "params" in node) ?? (ancestors[0] as AnyNode);

function readsOfSecondParameter(factory: string): Reads {
  const syntax = new Syntax(`(${factory})`);
  const [statement] = syntax.root.type === "Program" ? syntax.root.body : [];
  const parsed = statement?.type === "ExpressionStatement" ? statement.expression : undefined;
  if (!parsed || !("params" in parsed) || /\barguments\b/.test(factory)) return [UNKNOWN];
  const [first, second] = parsed.params;
  if (first?.type === "RestElement") return [UNKNOWN];
  return second ? syntax.readsInto(second, parsed) : [];
}

/**
 * The options that are read through `arm.options`, or through the factory's second parameter, which holds only those
 * that are `declared`, if any are. `factory` and `scripts` are compiled code. Undefined where they cannot all be told.
 */
export function optionsReadBy(factory: string, scripts: string[], declared?: string[]): Set<string> | undefined {
  try {
    const reads = [
      ...readsOfSecondParameter(factory).filter((key) => key === UNKNOWN || !declared || declared.includes(key)),
      ...scripts.flatMap((script) => new Syntax(script).readsOfOptionsFields()),
    ];
    return reads.every((key) => key !== UNKNOWN) ? new Set(reads) : undefined;
  } catch (error) {
    // A bound function has no source, and a method's is no expression.
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}
