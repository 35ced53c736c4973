import { html } from "hono/html";
import { windowOf } from "../../../harness/config/arm.ts";
import { type Image, inputTokens, type ModelRequest } from "../../../harness/models/messages.ts";
import { plural } from "../../../util/text.ts";
import { whole } from "../../compare/format.ts";
import { modelName } from "../../compare/names.ts";
import { episodeAt, episodeLink, NotFound, type QueryParameters, requestLink, turnAt } from "../address.ts";
import { changesBetween, type PartChange, partsOf, type RequestPart } from "../difference.ts";
import type { Page } from "../layout.ts";
import { facts, fold, type Html, type HtmlContent, heading, tag, verbatim } from "../parts/elements.ts";
import { folded } from "../parts/long-text.ts";
import type { Snapshot } from "../snapshot.ts";
import { differingWords } from "../word-diff.ts";

export function requestAt(snapshot: Snapshot, query: QueryParameters) {
  const episode = episodeAt(snapshot, query);
  const found = turnAt(episode, query.turn);
  const request = found.turn.request?.();
  if (!request) throw new NotFound("This turn has no request: it was imported, or typed by hand.");
  return { episode, request, ...found };
}

/** How a request's messages follow from the previous request's. It needs no notes, so it holds for any context policy. */
function historyChanges(previous: ModelRequest | undefined, messages: RequestPart[]) {
  const before = previous ? partsOf(previous).messages : messages;
  // The plan moves to the end of each request, as a message or as the end of one. That is no compaction.
  const lostItsEnd = ({ a, b }: PartChange) => a === before.at(-1) && b && a?.text.startsWith(b.text);
  const changes = changesBetween(before, messages).filter((change) => !lostItsEnd(change));
  const last = previous?.messages.findLastIndex(({ role }) => role === "assistant" || role === "tool") ?? -1;
  const history = new Set(before.slice(0, last + 1));
  const compacted = changes.flatMap(({ a, b }) => (a && history.has(a) ? { a, b } : []));
  const removed = compacted.flatMap(({ a, b }) => (b ? [] : a));
  const changed = new Set(changes.map(({ b }) => b));
  const firstChange = messages.findIndex((message, at) => changed.has(message) || message.text !== before[at]?.text);
  return {
    changed,
    /** The earlier form of each rewritten message. */
    originals: new Map(compacted.flatMap(({ a, b }) => (b ? [[b, a] as const] : []))),
    removed,
    /** The index of the message at which the compaction starts. */
    start: compacted.length > 0 ? Math.max(0, firstChange) : undefined,
  };
}

const picture = ({ mime, data }: Image) => html`<img alt="An image in the message" src="data:${mime};base64,${data}">`;

const partList = (parts: RequestPart[]) =>
  parts.map(({ title, text }) => html`<small>${title}</small>${verbatim(text, "code")}`);

function compactionView({ originals, removed }: ReturnType<typeof historyChanges>): Html {
  const counts = [
    originals.size > 0 && `${plural(originals.size, "message")} rewritten`,
    removed.length > 0 && `${plural(removed.length, "message")} removed`,
  ];
  return html`<section id="difference" class="difference" tabindex="-1" data-item><h2>Compacted since the previous request</h2>
<p>${counts.filter(Boolean).join(", ")}.</p>${removed.length > 0 && fold("What was removed", partList(removed))}</section>`;
}

/** Exactly what the model saw at one turn. The browser scrolls to `#difference`. */
export function requestPage(snapshot: Snapshot, query: QueryParameters): Page {
  const { episode, path, scope, turns, index, turn, request } = requestAt(snapshot, query);
  const { row, config } = episode;
  const [outer = 0] = path;
  const linkTo = (other: number, page?: string) => requestLink(row, path.with(-1, other), page);
  const { settings, tools, messages } = partsOf(request, turn.model);
  const changes = historyChanges(turns[index - 1]?.request?.(), messages);
  const message = (part: RequestPart, at: number): HtmlContent => {
    const { title, text, images } = part;
    const original = changes.originals.get(part);
    const [was, is] = original ? differingWords(original.text, text) : [];
    return html`${at === changes.start && compactionView(changes)}
<article class="turn" id="message-${at + 1}" tabindex="-1" data-item><div class="head"><b>${title}</b>
${original ? tag("rewritten", "elision") : changes.changed.has(part) && tag("new", "live")}
<span class="muted end">${plural(text.length, "character")}</span></div>${folded(text, "code", is)}${images?.map(picture)}
${original && fold(`Before: ${plural(original.text.length, "character")}`, folded(original.text, "code", was))}</article>`;
  };
  const earlier = turns
    .slice(0, index)
    .findLastIndex(({ notes }) => notes.some(({ kind }) => kind === "elision" || kind === "summary"));
  const title = `What the model saw at turn ${index + 1}${scope ? ` of ${scope.name}, inside turn ${outer + 1}` : ""}`;
  const body = html`${heading(title, [row.task, config.label, modelName(row.model)])}
<p class="pager"><a href="${episodeLink(row, outer)}">Back to the turn</a>
${index > 0 && html`<a href="${linkTo(index - 1)}" data-key="p">Previous request</a>`}
${index + 1 < turns.length && html`<a href="${linkTo(index + 1)}" data-key="n">Next request</a>`}
${earlier >= 0 && html`<a href="${linkTo(earlier)}">Previous compaction, turn ${earlier + 1}</a>`}
<a href="${linkTo(index, "request.json")}">As JSON</a></p>
${facts({ Tokens: turn.usage && whole(inputTokens(turn.usage)), Window: whole(windowOf(config.arm)), Messages: whole(messages.length) })}
<div class="narrow">${fold("Settings", verbatim(settings.text, "code"))}
${fold(plural(tools.length, "tool"), partList(tools))}
${messages.map(message)}</div>`;
  return { title, section: "Episodes", body, models: [row.model] };
}
