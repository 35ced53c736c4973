import { html } from "hono/html";
import { whole } from "../../compare/format.ts";
import { link, type QueryParameters } from "../address.ts";
import { type Columns, type Html, table } from "./elements.ts";

const PAGE_SIZE = 100;
/** Labels and recalls are in the journals, which may hold gigabytes. A page shows what it has found by then, and asks again. */
const SEARCH_MS = 400;

export interface ListPage<T> {
  items: T[];
  /** The candidates that were looked at, from `start` up to `end`, of `count`. */
  start: number;
  end: number;
  count: number;
  /** It ran out of time. */
  unfinished: boolean;
  linkTo(position: { from?: number; before?: number }): string;
}

/**
 * One page of what `pick` finds in the candidates. It goes forward from the address's `from`, or back from its
 * `before`, and through no more candidates than `limit` allows.
 */
export function paged<C, T>(
  path: string,
  { from, before, ...filters }: QueryParameters,
  candidates: C[],
  pick: (candidate: C) => T[],
  limit = (rest: C[]) => rest.length,
): ListPage<T> {
  const count = candidates.length;
  const origin = Math.min(count, Math.max(0, Math.trunc(Number(before || from)) || 0));
  const rest = before ? candidates.slice(0, origin).reverse() : candidates.slice(origin);
  const allowed = limit(rest);
  const deadline = performance.now() + SEARCH_MS;
  const found: T[][] = [];
  let size = 0;
  const wantsMore = () => found.length < allowed && size < PAGE_SIZE;
  while (wantsMore() && performance.now() < deadline) {
    const items = pick(rest[found.length] as C);
    found.push(items);
    size += items.length;
  }
  return {
    items: (before ? found.toReversed() : found).flat(),
    start: before ? origin - found.length : origin,
    end: before ? origin : origin + found.length,
    count,
    unfinished: wantsMore(),
    linkTo: (position) => link(path, { ...filters, ...position }),
  };
}

/** A page of a list as a table, with links to the pages beside it. */
export function pagedTable<T>(page: ListPage<T>, idOf: (item: T) => string, columns: Columns<T>): Html {
  const { items, start, end, count, unfinished, linkTo } = page;
  const partial = end < count && items.length < PAGE_SIZE;
  const searched = `episodes ${whole(start + 1)} to ${whole(end)} of the ${whole(count)} that could match`;
  return html`<div id="list">${items.length > 0 ? table(items, idOf, columns) : !partial && html`<p class="empty">Nothing ${start > 0 && "more "}matches.</p>`}</div>
<p class="pager">${start > 0 && html`<a href="${linkTo({})}">First page</a>`}
${start > 0 && !unfinished && html`<a id="previous" href="${linkTo({ before: start })}" data-key="p">Previous page</a>`}
${partial && html`<span role="status">${unfinished ? "Still searching:" : "Searched"} ${searched}.</span>`}
${end < count && !unfinished && html`<a id="next" href="${linkTo({ from: end })}" data-key="n">${partial ? "Search on" : "Next page"}</a>`}</p>`;
}
