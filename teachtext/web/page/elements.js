// Small parts of the page. Text from the server only ever becomes text nodes.

export const SOURCES = {
  pictures: "Pictures", speech: "Speech", subtitles: "Subtitles", ocr: "On screen", captions: "Caption", paths: "Path",
};
const MOST_NAMED = 100;

export const byId = (id) => document.getElementById(id);
export const copy = (id) => byId(id).content.firstElementChild.cloneNode(true);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function say(line, text, failed = false) {
  line.textContent = text;
  line.classList.toggle("error", failed);
}

export function clock(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const padded = (number) => String(number).padStart(2, "0");
  return hours ? `${hours}:${padded(minutes)}:${padded(rest)}` : `${minutes}:${padded(rest)}`;
}

export const span = ({ start, end }) => (end > start ? `${clock(start)}–${clock(Math.max(Math.round(end), start + 1))}` : clock(start));

/** Why a moment was found: each source, with its words. Words of the query are marked. */
export function evidence(moment, query) {
  const asked = new Set(query.toLowerCase().match(/[\p{L}\p{N}]{3,}/gu));
  const marked = (part) => (asked.has(part.toLowerCase()) ? element("mark", "", part) : part);
  return moment.evidence.map(({ source, text }) => {
    const words = (text ?? "").split(/([\p{L}\p{N}]+)/u).map(marked);
    return element("span", "evidence", badge(source), " ", ...words);
  });
}

export function badge(source) {
  const made = element("span", "source", SOURCES[source] ?? source);
  made.dataset.source = source;
  return made;
}

/** A summary that unfolds to the first of `total` lines. */
export function folded(summary, lines, total = lines.length) {
  const named = lines.slice(0, MOST_NAMED);
  if (total > named.length) named.push(`and ${total - named.length} more`);
  const list = element("ul", "", ...named.map((line) => element("li", "", line)));
  return element("details", "", element("summary", "", summary), list);
}
