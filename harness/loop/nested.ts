import type { Effect, NestedScope, Note, SingleEffect, Steps } from "../effects.ts";

// A tool's or a hook's model calls are recorded in a scope, apart from the agent's own turns.

type Rescope = (scope: NestedScope | undefined) => NestedScope;

/** The notes that a tool makes about the episode itself. */
const EPISODE_NOTES: Note["kind"][] = ["metric", "custom", "plan", "recall"];

function rescopeOne(effect: SingleEffect, rescope: Rescope): SingleEffect {
  if (effect.kind !== "model" || effect.purpose === "decider") return effect;
  // The caller may go on to change its list, and the next request is stored as a change from this one.
  const request = { ...effect.request, messages: [...effect.request.messages] };
  return { ...effect, request, purpose: "nested", scope: rescope(effect.scope) };
}

function rescoped(effect: Effect, rescope: Rescope, passing: Note["kind"][]): Effect {
  if (effect.kind === "all") return { ...effect, effects: effect.effects.map((each) => rescopeOne(each, rescope)) };
  if (effect.kind !== "note") return rescopeOne(effect, rescope);
  const { note } = effect;
  if (passing.includes(note.kind)) return effect;
  const inner = note.kind === "nested" ? note : { note, scope: undefined };
  return { kind: "note", note: { kind: "nested", scope: rescope(inner.scope), note: inner.note } };
}

/** Puts a model call that has no scope yet in this one. */
export function withDefaultScope(effect: Effect, level: NestedScope[number]): Effect {
  return rescoped(effect, (scope) => scope ?? [level], EPISODE_NOTES);
}

/** Runs `steps` with their model calls and notes inside `level`. Metrics still count for the episode. */
export function* inScope<T>(level: NestedScope[number], steps: Steps<T>): Steps<T> {
  let next = steps.next();
  while (!next.done) next = steps.next(yield rescoped(next.value, (scope = []) => [level, ...scope], ["metric"]));
  return next.value;
}

const partsOf = (effect: Effect): Effect[] => (effect.kind === "all" ? effect.effects : [effect]);

export const modelCallsIn = (effect: Effect) => partsOf(effect).filter(({ kind }) => kind === "model").length;

export const commandsIn = (effect: Effect) =>
  partsOf(effect).filter((each) => each.kind === "tool" && each.operation === "bash").length;
