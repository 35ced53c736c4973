import { COLORS, INK, LABEL_COLORS, MUTED } from "../figures/theme.ts";

/** Steps in the heat map's scale. */
export const SHADES = 9;

const labels = Object.entries(LABEL_COLORS).map(([label, color]) => `.${label} { --tone: ${color}; }`);

/** Lightness skips the middle, where neither black nor white text can be read. */
const shades = Array.from({ length: SHADES }, (_, shade) => {
  const strong = shade >= 5;
  const [light, dark] = [96 - 5.5 * shade - (strong ? 14 : 0), 26 + 5.5 * shade + (strong ? 14 : 0)];
  const tone = (lightness: number) => `oklch(${lightness}% ${0.02 + 0.013 * shade} 245)`;
  return `.shade-${shade} { background: light-dark(${tone(light)}, ${tone(dark)}); color: var(${strong ? "--page" : "--ink"}); }`;
});

export const STYLE = `
:root {
  color-scheme: light dark;
  --page: light-dark(#fff, #15171b); --panel: light-dark(#f5f6f8, #1f2228); --line: light-dark(#dde0e5, #343942);
  --ink: light-dark(${INK}, #e6e8eb); --muted: light-dark(#5f6670, #9aa2ad); --link: light-dark(#0063a0, #6fb9f0);
  --good: ${COLORS.green}; --bad: ${COLORS.vermilion}; --warn: ${COLORS.orange};
  scroll-padding: 5.6rem 0 1rem;
}
* { box-sizing: border-box; }
body { margin: 0; font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--page); overflow-wrap: anywhere; }
main { max-width: 110rem; margin: 0 auto; padding: .6rem 1.4rem 4rem; }
h1 { font-size: 1.35rem; margin: .6rem 0; }
h2 { font-size: 1.05rem; margin: 1.4rem 0 .5rem; }
h3 { font-size: .9rem; margin: .9rem 0 .3rem; }
h1 .muted, h2 .muted { font-size: .9rem; font-weight: 400; margin-left: .4rem; }
p { margin: .5rem 0; }
a { color: var(--link); text-decoration: none; }
a:hover { text-decoration: underline; }
:focus-visible, :target { outline: 2px solid var(--link); outline-offset: 1px; border-radius: 6px; }
small, .muted, figcaption, summary, dt { color: var(--muted); }
code, kbd, .code { font: 12px/1.45 ui-monospace, "DejaVu Sans Mono", monospace; }
summary { cursor: pointer; font: 13px/1.8 system-ui, sans-serif; }
img { max-width: 100%; }
.spaced, .pager > * { margin-right: 1rem; }
.unbroken { white-space: nowrap; }
.narrow { max-width: 64rem; }
.empty { padding: .8rem; background: var(--panel); border-radius: 6px; }
#notices p { margin: 0; padding: .4rem 1.4rem; background: color-mix(in srgb, var(--tone, var(--warn)) 20%, transparent); }
.imported { --tone: ${COLORS.sky}; font-weight: 600; }
.caution { padding: .3rem .6rem; border-left: 3px solid var(--warn); background: color-mix(in srgb, var(--warn) 12%, transparent); }
mark { color: inherit; background: color-mix(in srgb, var(--warn) 42%, transparent); border-radius: 2px; }
mark:empty { border-left: 3px solid var(--warn); }
.log mark { background: color-mix(in srgb, var(--bad) 28%, transparent); }

header { position: sticky; top: 0; z-index: 2; display: flex; gap: 1rem; align-items: center; height: 2.8rem; padding: 0 1.4rem;
  background: var(--panel); border-bottom: 1px solid var(--line); white-space: nowrap; }
header nav a { padding: .7rem .6rem; color: var(--muted); }
header nav a[aria-current=true] { color: var(--ink); box-shadow: inset 0 -2px var(--link); }
header > b { min-width: 4em; overflow: hidden; text-overflow: ellipsis; }
.scripted { min-width: 23em; white-space: normal; line-height: 1.2; padding: .1rem .5rem; border-radius: 4px; font-size: 12px; font-weight: 600;
  background: color-mix(in srgb, var(--warn) 28%, transparent); }
#progress { margin-left: auto; white-space: normal; line-height: 1.2; color: var(--muted); font-size: 13px; }
#offline { display: none; color: var(--bad); font-weight: 600; }
.offline #offline { display: inline; }
#keys { padding: .6rem 1.4rem; border: 1px solid var(--line); border-radius: 8px; background: var(--panel); color: var(--ink); }
#keys dl { display: grid; grid-template-columns: auto auto; gap: .4rem 0; }

.filters { display: flex; flex-wrap: wrap; gap: .4rem .9rem; align-items: center; margin: .6rem 0; }
label { display: flex; gap: .35rem; align-items: center; color: var(--muted); white-space: nowrap; }
select, input, button { font: inherit; color: var(--ink); background: var(--page); border: 1px solid var(--line); border-radius: 5px; padding: .15rem .45rem; max-width: 20rem; }
button { cursor: pointer; }
input[type=number] { width: 5rem; }
.group { display: flex; flex-wrap: wrap; gap: .4rem; }

.tag { display: inline-block; padding: 0 .45rem; border-radius: 4px; font-size: 12px; line-height: 1.6; color: var(--ink); white-space: nowrap;
  background: color-mix(in srgb, var(--tone, var(--muted)) 24%, transparent); }
.resolved, .better { --tone: var(--good); }
.unresolved, .worse { --tone: var(--bad); }
.error, .elision, .masked, .summary_failed { --tone: var(--warn); }
.live { --tone: ${COLORS.sky}; }
.summary { --tone: ${COLORS.purple}; }
.recall { --tone: ${COLORS.green}; }
${labels.join("\n")}
.mark { display: inline-block; width: .7rem; height: .7rem; margin-right: 3px; border: 1.5px solid var(--tone, var(--line)); border-radius: 2px; }
.mark.resolved { background: var(--tone); }
.mark.faint { opacity: .3; }
.facts { display: flex; flex-wrap: wrap; gap: .4rem 1.6rem; margin: .7rem 0; }
.facts dt { font-size: 12px; }
.facts dd { margin: 0; font-weight: 600; }

.rows { overflow-x: auto; margin: .4rem 0; }
.list { border-collapse: collapse; font-variant-numeric: tabular-nums; }
.list th, .list td { padding: .3rem .8rem; text-align: left; vertical-align: top; border-bottom: 1px solid var(--line); overflow-wrap: normal; }
.list th { color: var(--muted); font-size: 12px; }
.list tbody tr:hover, .list tr:focus-within { background: var(--panel); }
.list .number { text-align: right; white-space: nowrap; }
.list .text { max-width: 48rem; min-width: 20rem; }

.beside > * { max-width: 100%; }
.beside { display: flex; flex-wrap: wrap; gap: .8rem 2rem; align-items: start; }
.heat { border-spacing: 3px; overflow-wrap: normal; }
.heat caption { font-weight: 600; }
.heat th { font-size: 12px; font-weight: 500; max-width: 11rem; overflow-wrap: break-word; }
.heat th[scope=row], .heat td.muted { vertical-align: top; padding-top: .6rem; text-align: right; padding-right: .4rem; font-size: 12px; }
.heat td { padding: 0; vertical-align: top; }
.heat .tag { display: block; margin-top: 1px; padding: 0 .2rem; font-size: 11px; text-align: center; }
.cell { display: block; min-width: 4.4rem; padding: .25rem .3rem; border-radius: 4px; text-align: center; line-height: 1.25; font-size: 13px; white-space: nowrap; }
.cell small { display: block; color: inherit; font-size: 11px; }
.cell:hover { text-decoration: none; outline: 2px solid var(--ink); }
.cell:focus-visible { outline: 3px solid var(--warn); }
.shade-none { color: var(--muted); box-shadow: inset 0 0 0 1px var(--line); }
${shades.join("\n")}
.scale { flex-basis: 100%; margin: 0; font-size: 12px; color: var(--muted); }
.scale i { display: inline-block; width: 1rem; height: .6rem; }

figure { margin: .4rem 0; max-width: fit-content; }
figure svg { display: block; max-width: 100%; height: auto; color: var(--ink); fill: var(--ink); }
figcaption { font-size: 12px; contain: inline-size; }
svg [fill=white] { fill: var(--page); }
svg [stroke=white] { stroke: var(--page); }
svg [fill="${COLORS.black}"] { fill: var(--ink); }
svg [stroke="${COLORS.black}"] { stroke: var(--ink); }
svg [stroke="${MUTED}"] { stroke: var(--muted); }
svg [fill="${COLORS.blue}"] { fill: var(--link); }
svg [stroke="${COLORS.blue}"] { stroke: var(--link); }

.episode { display: grid; grid-template-columns: minmax(0, 1fr) minmax(0, min(500px, 36%)); gap: 1.4rem; align-items: start; }
aside { order: 1; position: sticky; top: 3.2rem; max-height: calc(100vh - 3.6rem); overflow-y: auto; padding: 0 3px; }
.strip { display: flex; height: 1rem; max-width: 500px; margin-top: .3rem; }
.strip a { flex: 1; background: var(--tone); }
.turn { margin: .5rem 0; padding: .5rem .7rem; border: 1px solid var(--line); border-radius: 6px; }
.head { display: flex; flex-wrap: wrap; gap: .1rem .6rem; align-items: baseline; font-size: 13px; }
.head .end { margin-left: auto; }
.text { white-space: pre-wrap; overflow-wrap: anywhere; tab-size: 4; margin: .2rem 0; }
.text.code { padding: .3rem .5rem; border-radius: 4px; background: var(--panel); }
.text.result { background: none; border-left: 2px solid var(--line); border-radius: 0; }
.text:empty::before { content: "(empty)"; color: var(--muted); }
.reasoning { color: var(--muted); font-style: italic; }
.scroll { max-height: 36rem; overflow-y: auto; }
.added, .removed { display: block; }
.patch { margin-top: .4rem; }
.added { background: color-mix(in srgb, var(--good) 24%, transparent); }
.removed { background: color-mix(in srgb, var(--bad) 24%, transparent); }
.header { color: var(--muted); }
.scope { margin: .3rem 0; padding-left: .6rem; border-left: 3px solid ${COLORS.purple}; }
.call { margin-top: .4rem; }
.note { margin: .4rem 0; padding: .25rem .6rem; font-size: 13px; border-left: 3px solid var(--tone, var(--muted));
  background: color-mix(in srgb, var(--tone, var(--muted)) 10%, transparent); }
ul.plan, .changes { list-style: none; margin: .2rem 0; padding: 0; font-size: 13px; }
.changes { margin-top: .5rem; }
.completed { color: var(--muted); }
.in_progress { font-weight: 600; }

.columns { display: grid; grid-template-columns: repeat(2, minmax(0, 1fr)); gap: 1rem; }
.names { position: sticky; top: 2.8rem; z-index: 1; padding: .45rem 0; background: var(--page); border-bottom: 1px solid var(--line); }
.side { display: none; }
.pairs { min-height: 40vh; padding-bottom: 50vh; }
section.difference { margin: .8rem -.6rem; padding: .5rem .6rem; border-radius: 6px; outline: 2px solid var(--warn); outline-offset: -2px;
  background: color-mix(in srgb, var(--warn) 8%, transparent); }
.difference h2 { margin: 0; }

.tree { list-style: none; margin: 0; padding-left: .4rem; }
.tree li { position: relative; padding: .3rem 0 0 1.5rem; border-left: 2px solid var(--line); }
.tree li:last-child { border-color: transparent; }
.tree li::before { content: ""; position: absolute; top: 0; left: -2px; width: 1.2rem; height: 1rem; border: solid var(--line); border-width: 0 0 2px 2px; }
.leaves .tag { margin: .1rem .1rem .1rem 0; }

@media (max-width: 1150px) {
  /* The header has no room for this notice, and it must stay in sight. */
  .scripted { position: fixed; inset: auto 0 0; z-index: 2; border-radius: 0; background: color-mix(in srgb, var(--warn) 28%, var(--page)); }
}

@media (max-width: 900px) {
  .episode { display: block; }
  aside { position: static; max-height: none; }
  header { position: static; height: auto; flex-wrap: wrap; padding-block: .5rem; gap: .4rem 1rem; white-space: normal; }
  header nav a { padding-block: .15rem; }
  .names { top: 0; }
  :root { scroll-padding-top: 3rem; }
}

/* On a phone the two episodes of a pair take turns in one column, and what they share is drawn once. */
@media (max-width: 700px) {
  main, header, #notices p { padding-inline: .7rem; }
  :root { scroll-padding-top: .5rem; }
  header button { display: none; }
  #progress { margin-left: 0; }
  h1 .muted { display: block; margin-left: 0; }
  .cell { min-width: 3.6rem; }
  .list th, .list td { padding-inline: .45rem; }
  label, select { max-width: 100%; min-width: 0; }
  .columns { grid-template-columns: minmax(0, 1fr); gap: 0; }
  .columns > div { padding-left: .4rem; border-left: 3px solid ${COLORS.blue}; }
  .columns > div + div { border-color: ${COLORS.purple}; }
  .columns.same > div { border-color: var(--line); }
  .columns.same > div + div, .columns > div:empty { display: none; }
  .side { display: block; font-weight: 600; }
  .names { position: static; }
  section.difference { margin-inline: -.4rem; }
  figure svg { min-width: 30rem; }
  :is(aside, .columns) figure svg { min-width: 0; }
}
`;
