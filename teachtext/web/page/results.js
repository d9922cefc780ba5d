// The results of the address's search, in a column for each model.
import { asked, changed, FILTERS, picked, remember } from "./address.js";
import { card } from "./cards.js";
import { byId, clock, copy, count, element, folded, say } from "./elements.js";
import { json } from "./request.js";
import { about, isIndexing } from "./status.js";

const PAGE = 24;
const MOST = 999; // One more is asked for, to learn whether there are more.
const [columns, message, more, update] = ["columns", "message", "more", "update"].map(byId);
let requests, shown, searching;
let outdated; // Whether more was indexed while a search was on its way.

export const label = (run) => run || "(untrained)";

/** Start afresh, as far down the results as this entry of the history was. */
export async function showResults() {
  const parameters = asked();
  const wanted = parameters.get("q")?.trim() || parameters.has("like");
  const runs = [parameters.get("run") ?? about.runs[0] ?? "", ...parameters.getAll("other").slice(0, 1)];
  const search = picked([...(parameters.has("like") ? ["like", "time"] : ["q"]), ...FILTERS]);
  say(message, wanted ? "" : "Type what is seen, said or written, such as “a dog catches a frisbee”, and press Enter.");
  columns.replaceChildren(...(wanted ? runs : []).map((run) => {
    const section = Object.assign(copy("column"), { search: { ...search, run } });
    section.querySelector("h2").textContent = label(run);
    section.querySelector(".heading").hidden = !run && about.runs.length < 2 && runs.length < 2;
    return section;
  }));
  const scroll = history.state?.scroll ?? 0;
  shown = history.state?.shown ?? PAGE;
  more.hidden = true;
  if (await load()) scrollTo(0, scroll);
}

/** Search again. Cards that someone may be looking at move only when they ask for it. */
export async function noteNewVideos() {
  if (searching) {
    outdated = true;
  } else if (!columns.querySelector(".card")) {
    load();
  } else if (update.hidden) {
    const { signal } = requests;
    const differs = async (section) => gist((await ask(section, signal)).results) !== section.gist;
    [searching, outdated] = [true, false];
    const changes = await Promise.all([...columns.children].map((section) => differs(section).catch(() => true)));
    if (signal.aborted) return;
    update.hidden = !changes.includes(true);
    finish();
  }
}

const ask = (section, signal) => json(`/api/search?${changed([], { ...section.search, top: shown + 1 })}`, signal);
const gist = (results) => JSON.stringify(results.map(({ key, video, moments }) => [key, video, moments[0].evidence]));

function finish() {
  searching = false;
  if (outdated) noteNewVideos();
}

/** Returns false if another search has taken over. */
async function load() {
  requests?.abort();
  const { signal } = (requests = new AbortController());
  const sections = [...columns.children];
  update.hidden = true;
  [searching, outdated] = [true, false];
  const found = await Promise.all(sections.map((section) => fill(section, signal)));
  if (signal.aborted) return false;
  more.hidden = shown >= MOST || !found.some((results) => results.length > shown);
  if (found.length === 2 && found.every((results) => results.length)) compare(sections, found);
  finish();
  return true;
}

/** Returns the column's results, or none if the search failed. */
async function fill(section, signal) {
  const remark = section.querySelector(".remark");
  section.setAttribute("aria-busy", "true");
  say(remark, "Searching…");
  const slow = setTimeout(() => say(remark, "Still searching. A model's first search indexes the videos."), 3000);
  try {
    const answer = await ask(section, signal);
    section.gist = gist(answer.results);
    placeCards(section, answer.results.slice(0, shown));
    annotate(section, answer);
    return answer.results;
  } catch (error) {
    if (!signal.aborted) say(remark, error.message, error.status !== 503);
    return [];
  } finally {
    clearTimeout(slow);
    if (!signal.aborted) section.removeAttribute("aria-busy");
  }
}

/** Cards stay, and keep the focus, as far as the answer still agrees with them. */
function placeCards(section, results) {
  const grid = section.querySelector(".grid");
  const texts = results.map((result) => JSON.stringify(result));
  const moved = [...grid.children].findIndex((item, index) => item.shows !== texts[index]);
  while (moved >= 0 && grid.children.length > moved) grid.lastChild.remove();
  for (let index = grid.children.length; index < results.length; index++) {
    grid.append(Object.assign(card(results[index], index, section.search), { shows: texts[index] }));
  }
}

function annotate(section, answer) {
  const part = (selector) => section.querySelector(selector);
  const { results, left_out: leftOut } = answer;
  part(".experts").replaceChildren(...(answer.run ? Object.entries(answer.experts).map(expert) : []));
  say(part(".remark"), remarks(answer, section.search));
  part(".nothing").hidden = results.length > 0 && !answer.nothing_matches;
  part(".nothing").textContent = results.length ? "Nothing matches well. These come closest." : "Nothing was found.";
  if (FILTERS.some((name) => section.search[name])) part(".nothing").append(" Filters are on.");
  const reason = isIndexing() ? "not indexed yet" : "left out, as failed or without this model's features";
  const summary = `${count(leftOut, "file")} ${reason}`;
  part(".left-out").replaceChildren(...(leftOut ? [folded(summary, answer.left_out_videos, leftOut)] : []));
}

function expert([name, weight]) {
  const item = element("li", "", weight === null ? name : `${name} ${Math.round(100 * weight)}%`);
  item.style.setProperty("--weight", `${100 * (weight ?? 0)}%`);
  return item;
}

function remarks({ results, experts, run, like }, { time }) {
  const { qb_norm: beta, hub_correction: hubs } = results[0] ?? {};
  const remedy = about.bundle
    ? "If the videos are elsewhere, start serve with --videos DIR."
    : about.indexing.length ? "Start serve again to index them as they are." : "Run extract again.";
  return [
    like && `Like ${like}${time ? ` at ${clock(time)}` : ""}.`,
    run && Object.values(experts).includes(null) && "This model joins its experts without weighting them.",
    run && beta && `QB-Norm is on (β = ${beta}).`,
    run && hubs === "neighbours" && "Videos that match almost anything are lowered, by their nearest captions.",
    results.slice(0, shown).some((result) => result.stale) && `Some files were moved, deleted or changed. ${remedy}`,
  ].filter(Boolean).join(" ");
}

/** Say on each card where the other column ranks its video. */
function compare(sections, found) {
  sections.forEach((section, side) => {
    const ranks = new Map(found[1 - side].map((result, index) => [result.video, index + 1]));
    const name = label(sections[1 - side].search.run);
    section.querySelectorAll(".elsewhere").forEach((line, index) => {
      const rank = ranks.get(found[side][index].video);
      line.textContent = rank ? `#${rank} for ${name}` : `past #${shown} for ${name}`;
    });
  });
}

update.addEventListener("click", load);
more.addEventListener("click", async () => {
  const first = shown;
  shown = Math.min(MOST, shown + PAGE);
  remember({ shown });
  if (await load()) columns.querySelector(".grid").children[first]?.querySelector(".card").focus();
});
