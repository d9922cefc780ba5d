// The search form and its results. Text from the server only ever goes into textContent.
import { clock, play } from "./player.js";
import { json } from "./request.js";

const PAGE = 24;
const MOST = 1000;
const NONE = "(none)"; // No run can have this name.
const byId = (id) => document.getElementById(id);
const [query, run, other, columns, message, more] = ["query", "run", "other", "columns", "message", "more"].map(byId);
const copy = (id) => byId(id).content.firstElementChild.cloneNode(true);
const label = (name) => name || "(zero-shot)";
let about, current, shown;

function say(element, text, failed = false) {
  element.textContent = text;
  element.classList.toggle("error", failed);
}

function card(result, index) {
  const item = copy("card");
  const part = (name) => item.querySelector(name);
  part(".rank").textContent = index + 1;
  part(".time").textContent = result.time === null ? "" : clock(result.time);
  part(".name").textContent = part(".name").title = result.video;
  part(".score").textContent = result.score.toFixed(3);
  part(".caption").textContent = result.caption ?? "";
  part("img").addEventListener("error", () => part(".picture").classList.add("missing"));
  part("img").src = result.thumbnail;
  part("button").addEventListener("click", () => play(result));
  return item;
}

function expert([name, weight]) {
  const item = document.createElement("li");
  item.textContent = weight === null ? name : `${name} ${Math.round(100 * weight)}%`;
  item.style.setProperty("--weight", `${100 * (weight ?? 0)}%`);
  return item;
}

function remarks({ results, experts, left_out }) {
  const lowered = results.some((result) => result.score !== result.plain_score);
  const beta = results[0].qb_norm;
  return [
    Object.values(experts).includes(null) && "This model joins its experts without weighting them.",
    beta && `QB-Norm (β = ${beta}) ${lowered ? "lowered" : "did not change"} these scores.`,
    results.some((result) => result.stale) && "Some of these files were moved, deleted or changed: run extract again.",
    left_out && `Left out, as failed or without this model's experts: ${left_out} of ${about.videos} videos.`,
  ].filter(Boolean).join(" ");
}

/** Fill one run's column, keeping the cards that it has. Returns its results, or none if it failed. */
async function fill(section, name, text, signal) {
  const [grid, remark] = [".grid", ".remark"].map((selector) => section.querySelector(selector));
  section.setAttribute("aria-busy", "true");
  say(remark, "Searching…");
  const slow = setTimeout(() => say(remark, "Still searching. A model's first search indexes the videos."), 3000);
  try {
    const answer = await json(`/api/search?${new URLSearchParams({ q: text, run: name, top: shown })}`, signal);
    // Cards stay, and keep the focus, as far as the answer still agrees with them.
    const moved = [...grid.children].findIndex((card, index) => card.shows !== answer.results[index]?.thumbnail);
    while (moved >= 0 && grid.children.length > moved) grid.lastChild.remove();
    const had = grid.children.length;
    grid.append(...answer.results.slice(had).map((result, index) =>
      Object.assign(card(result, had + index), { shows: result.thumbnail })));
    section.querySelector(".experts").replaceChildren(...Object.entries(answer.experts).map(expert));
    say(remark, remarks(answer));
    return answer.results;
  } catch (error) {
    if (!signal.aborted) say(remark, error.message, true);
    return [];
  } finally {
    clearTimeout(slow);
    section.removeAttribute("aria-busy");
  }
}

async function load() {
  current?.abort();
  const { signal } = (current = new AbortController());
  const sections = [...columns.children];
  const found = await Promise.all(sections.map((part) => fill(part, part.dataset.run, part.dataset.query, signal)));
  if (signal.aborted) return;
  more.hidden = shown >= Math.min(MOST, about.videos) || !found.some((results) => results.length === shown);
  if (found.length < 2 || !found.every((results) => results.length)) return;
  sections.forEach((section, side) => {
    const ranks = new Map(found[1 - side].map((result, index) => [result.video, index + 1]));
    const name = label(sections[1 - side].dataset.run);
    section.querySelectorAll(".elsewhere").forEach((line, index) => {
      const rank = ranks.get(found[side][index]?.video);
      line.textContent = rank ? `#${rank} for ${name}` : `past #${shown} for ${name}`;
    });
  });
}

/** Show what the page's address asks for, so that links, Back and Reload work. */
function show() {
  const asked = new URLSearchParams(location.search);
  const offered = (name) => about.runs.some((run) => (run ?? "") === name);
  query.value = asked.get("q") ?? "";
  run.value = offered(asked.get("run")) ? asked.get("run") : (about.runs[0] ?? "");
  other.value = offered(asked.get("other")) ? asked.get("other") : NONE;
  const text = query.value.trim();
  const names = text ? [run.value, other.value].filter((name) => name !== NONE) : [];
  document.title = text ? `${text} · teachtext` : "teachtext";
  say(message, text ? "" : "Type a sentence, such as “a dog catches a frisbee”, and press Enter.");
  columns.replaceChildren(...names.map((name) => {
    const section = copy("column");
    section.querySelector("h2").textContent = label(name);
    Object.assign(section.dataset, { run: name, query: text });
    return section;
  }));
  shown = PAGE;
  more.hidden = true;
  load();
}

function submit(event) {
  event.preventDefault();
  const asked = new URLSearchParams({ q: query.value, run: run.value });
  if (other.value !== NONE) asked.set("other", other.value);
  if (`?${asked}` !== location.search) history.pushState(null, "", `?${asked}`);
  if (about) show();
}

/** The arrow keys move among a column's results, and / goes to the search box. */
function press(event) {
  if (event.altKey || event.ctrlKey || event.metaKey || byId("player").open) return;
  const item = event.target.closest(".grid li");
  if (event.key === "/" && event.target !== query) {
    query.select();
    query.focus();
  } else if (event.key === "ArrowDown" && event.target === query) {
    columns.querySelector(".card")?.focus();
  } else if (item && event.key.startsWith("Arrow")) {
    const items = [...item.parentElement.children];
    const row = items.filter((other) => other.offsetTop === items[0].offsetTop).length;
    const index = items.indexOf(item) + { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row }[event.key];
    (index < 0 ? query : items[index]?.firstElementChild)?.focus();
  } else {
    return;
  }
  event.preventDefault();
}

byId("form").addEventListener("submit", submit);
for (const choice of [run, other]) choice.addEventListener("change", submit);
document.addEventListener("keydown", press);
window.addEventListener("popstate", () => about && show());
more.addEventListener("click", async () => {
  const first = shown;
  shown = Math.min(MOST, shown + PAGE);
  await load();
  columns.querySelectorAll(".card")[first]?.focus();
});

try {
  say(message, "Loading…");
  about = await json("/api/about");
  const options = () => about.runs.map((name) => new Option(label(name), name ?? ""));
  run.append(...options());
  other.append(new Option("nothing", NONE), ...options());
  byId("choices").hidden = about.runs.length < 2;
  byId("about").textContent = `${about.dataset} · ${about.videos.toLocaleString("en")} videos`;
  const typed = query.value;
  show();
  if (typed && !query.value) query.value = typed;
} catch (error) {
  say(message, error.message, true);
}
