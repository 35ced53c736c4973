import { html } from "hono/html";
import { modelName } from "../../compare/names.ts";
import { cohortLink, episodeAt, episodeLink, type QueryParameters, turnAnchor, turnId } from "../address.ts";
import type { Page } from "../layout.ts";
import { contextChart } from "../parts/context-chart.ts";
import { heading } from "../parts/elements.ts";
import { endView, episodeFacts, labelStrip, planHistory, taskView } from "../parts/episode.ts";
import { form, plainChoices, select } from "../parts/filters.ts";
import { turnView } from "../parts/turn.ts";
import type { Snapshot } from "../snapshot.ts";

export function episodePage(snapshot: Snapshot, query: QueryParameters): Page {
  const episode = episodeAt(snapshot, query);
  const { row, config } = episode;
  const { labels, units } = episode.analysis();
  const isShown = (index: number) =>
    !query.label || [labels[index], ...(units[index] ?? [])].some((each) => each === query.label);
  const turns = labels.flatMap((_, index) =>
    isShown(index) ? html`<div id="${turnId(index)}" tabindex="-1" data-item>${turnView(episode, index)}</div>` : [],
  );
  // A link to a turn that the filter hides leads to the whole episode. So does the compaction after the last turn.
  const linkTo = (index: number) => {
    if (index >= labels.length) return "#end";
    return isShown(index) ? turnAnchor(index) : episodeLink(row, index);
  };
  const filter = form([select("label", plainChoices(new Set([...labels, ...units.flat()])), query.label)], {
    config: row.config,
    task: row.task,
    trial: String(row.trial),
  });
  const filtered = html`<p class="muted">${turns.length} of ${labels.length} turns have the label ${query.label}. <a href="${episodeLink(row)}">Show all</a></p>`;
  const body = html`${heading(row.task, [config.label, config.label !== row.model && modelName(row.model), row.benchmark, `trial ${row.trial}`])}
${episodeFacts(episode, snapshot)}
<div class="episode">
<aside><p><a class="spaced" href="#end">${episode.trajectory.grade ? "End and grade" : "End"}</a> ${snapshot.rows.length > 1 && html`<a href="${cohortLink(row)}">Other arms on this task</a>`}</p>
<div>${contextChart(episode, { linkTo })}</div>
<div>${labels.length > 0 && html`<h3>Turns</h3>${labelStrip(episode, linkTo)}${filter}`}</div>
<div>${planHistory(episode, linkTo)}</div></aside>
<div><div>${taskView(episode)}</div>${query.label && filtered}<div>${turns}</div><div id="end" tabindex="-1" data-item>${endView(episode)}</div></div>
</div>`;
  return { title: `${row.task}, ${config.label}`, section: "Episodes", body, models: [row.model] };
}
