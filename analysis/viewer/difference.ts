import { diffArrays } from "diff";
import type { Config } from "../../experiments/journal/manifest.ts";
import type { Turn } from "../../experiments/journal/run.ts";
import type { Image, Message, ModelRequest } from "../../harness/models/messages.ts";
import type { OpenEpisode } from "./cohort-reader.ts";

// Finds where two requests, or two episodes, differ.

/** One piece of a request: its settings, a tool or a message. */
export interface RequestPart {
  title: string;
  text: string;
  images?: Image[];
}

/** A part that only one of two requests has, or that they have in different forms. */
export interface PartChange {
  a?: RequestPart;
  b?: RequestPart;
}

function messagePart(message: Message): RequestPart {
  if (message.role === "system") return { title: "system", text: message.text };
  if (message.role !== "assistant") {
    const title = message.role === "tool" ? `result of ${message.name} (${message.callId})` : "user";
    return { title, text: message.text, images: message.images };
  }
  const reasoning = message.reasoning ? [`[reasoning]\n${message.reasoning}\n`] : [];
  const calls = message.calls.map((call) => `[call ${call.id}] ${call.name} ${call.arguments}`);
  return { title: "assistant", text: [...reasoning, message.text, ...calls].filter(Boolean).join("\n") };
}

export function partsOf({ messages, tools, ...settings }: ModelRequest, model?: string) {
  return {
    settings: { title: "settings", text: JSON.stringify({ model, ...settings }, null, 2) },
    tools: tools.map(({ name, description, ...schema }) => ({
      title: `tool ${name}`,
      text: `${description}\n${JSON.stringify(schema)}`,
    })),
    messages: messages.map(messagePart),
  };
}

const samePart = (a: RequestPart, b: RequestPart) => a.title === b.title && a.text === b.text;

/** Pairs each removed part with the next added one of the same title. */
function matchByTitle(removed: RequestPart[], added: RequestPart[]): PartChange[] {
  const left = [...added];
  const changes = removed.map((a): PartChange => {
    const at = left.findIndex(({ title }) => title === a.title);
    return at < 0 ? { a } : { a, b: left.splice(at, 1)[0] };
  });
  return [...left.map((b) => ({ b })), ...changes];
}

export function changesBetween(first: RequestPart[], second: RequestPart[]): PartChange[] {
  const hunks = diffArrays(first, second, { comparator: samePart });
  return hunks.flatMap(({ removed, added, value }, at) => {
    const next = hunks[at + 1];
    if (removed) return matchByTitle(value, next?.added ? next.value : []);
    return added && !hunks[at - 1]?.removed ? matchByTitle([], value) : [];
  });
}

/** What differs between two turns' requests. */
export function requestChanges(a: Turn, b: Turn): PartChange[] {
  const [first = [], second = []] = [a, b].map(({ request, model }) =>
    request ? Object.values(partsOf(request(), model)).flat() : [],
  );
  return changesBetween(first, second);
}

const replyAndResults = ({ text, calls, feedback }: Turn) =>
  JSON.stringify([text, feedback, calls.map((call) => [call.name, call.arguments, call.result?.text])]);

/** Whether all of the episode's turns are recorded. One that is under way, or that an error cut short, may have more. */
export function isWhole({ row, trajectory: { turns }, manifest }: OpenEpisode): boolean {
  if (manifest.imported) return turns.length > 0 && (row.status !== "error" || row.stop !== null);
  return row.status !== "pending" && row.status !== "skipped" && row.stop !== null;
}

function firstTurn(a: OpenEpisode, b: OpenEpisode, keyOf: (turn: Turn) => string | undefined): number | undefined {
  for (let index = 0; ; index++) {
    const [first, second] = [a.trajectory.turns[index], b.trajectory.turns[index]];
    if (!first || !second) return (first || second) && isWhole(first ? b : a) ? index : undefined;
    if (keyOf(first) !== keyOf(second)) return index;
  }
}

/** Turns count from 0. A turn that one episode took after the other had stopped differs in both ways. */
export interface FirstDifferences {
  /** The first turn whose request differs. Absent where either has no requests, as in an import. */
  request?: number;
  /** The first turn whose reply or results differ. */
  reply?: number;
}

export function firstDifferences(a: OpenEpisode, b: OpenEpisode): FirstDifferences {
  const recorded = [a, b].every(({ trajectory }) => trajectory.turns.some(({ requestDigest }) => requestDigest));
  return {
    request: recorded ? firstTurn(a, b, ({ requestDigest }) => requestDigest) : undefined,
    reply: firstTurn(a, b, replyAndResults),
  };
}

/** The settings in which two configs differ. A component's options do not count where the component itself does. */
export function differingSettings(a: Config, b: Config): string[] {
  const axes = Object.keys(a.axes).filter((axis) => a.axes[axis] !== b.axes[axis]);
  const own = axes.filter((axis) => !axes.some((other) => axis.startsWith(`${other}.`)));
  return a.model === b.model ? own : ["model", ...own];
}
