// The dialog that shows one file, with its moments and its transcript. It is open whenever the address names a file.
import { asked, changed, go, goLike, picked, searchPart } from "./address.js";
import { badge, byId, clock, element, evidence, say, span } from "./elements.js";
import { play, seek, stop } from "./playback.js";
import { json, request } from "./request.js";

const SAVED_SECONDS = 30; // Of a moment that has no end.
const [dialog, video, photo, note, save] = ["player", "video", "photo", "note", "save"].map(byId);
const [insideQuery, insideNote, moments, transcript] = ["inside-query", "inside-note", "moments", "transcript"].map(byId);
let shown; // The open file: its key, what the server says about it, the chosen moment, and its requests.
let clicked; // The result whose card opened the player, and its search.

/** Open a result at one of its moments. Back closes the player again. */
export function open(result, moment, search) {
  clicked = { result, search };
  const state = { ...history.state, scroll: scrollY, opened: true };
  go(changed(searchPart(), { v: result.key, ...placeOf(moment) }), state);
}

/** Open or close the player, as the address says. */
export function follow() {
  const key = asked().get("v") ?? undefined;
  if (key === shown?.key) return;
  shown?.requests.abort();
  shown?.finding?.abort();
  shown = undefined;
  stop();
  if (key) show(key);
  else dialog.close();
}

const placeOf = (moment) => ({ t: moment?.start ?? null, end: moment?.end ?? null });
const seconds = (name) => Math.max(0, Number(asked().get(name)) || 0);

async function show(key) {
  shown = { key, requests: new AbortController() };
  const { signal } = shown.requests;
  const { result, search } = clicked?.result.key === key ? clicked : {};
  clicked = undefined;
  shown.run = search ? search.run : asked().get("run");
  byId("playing").textContent = result?.video ?? "";
  dialog.dataset.kind = result?.kind ?? "video";
  video.hidden = result?.kind === "photo";
  photo.hidden = byId("transcript-title").hidden = true;
  insideQuery.value = "";
  for (const part of [insideNote, moments, transcript]) part.replaceChildren();
  if (result?.thumbnail) video.poster = result.thumbnail;
  choose({ start: seconds("t"), end: seconds("end") });
  say(note, "Loading…");
  if (!dialog.open) dialog.showModal();
  if (result) listMoments(result.moments, search.q ?? "");
  try {
    const about = await json(`/videos/${encodeURIComponent(key)}`, signal);
    shown.about = about;
    describe(about, result?.video ?? about.video);
    if (about.kind === "photo") return;
    if (!result && asked().get("q")) find(picked(["q", "only"]));
    json(about.transcript, signal).then(({ lines }) => listTranscript(lines), complain(insideNote, signal));
    video.addEventListener("canplay", () => say(note, captionOf(about)), { signal });
    await play(about, signal, () => say(note, "Converting for this browser…"));
  } catch (error) {
    if (signal.aborted) return;
    video.hidden = true;
    video.pause();
    say(note, error.message, true);
  }
}

const captionOf = ({ caption }) => (caption ? `“${caption}”` : "");
const complain = (line, signal) => (error) => signal.aborted || say(line, error.message, true);

function describe(about, name) {
  byId("playing").textContent = name;
  dialog.dataset.kind = about.kind;
  offerActions();
  if (about.kind !== "photo") return;
  photo.src = about.picture;
  [photo.hidden, video.hidden] = [false, true];
  say(note, captionOf(about));
}

/** The part that the button saves. */
function savedPart({ moment: { start, end }, about }) {
  return { start, end: Math.min(about.duration, end > start ? end : start + SAVED_SECONDS) };
}

function offerActions() {
  const { about } = shown;
  save.parentElement.hidden = !about;
  if (!about) return;
  save.textContent = about.kind === "photo" ? "Save" : `Save ${span(savedPart(shown))}`;
  byId("similar").hidden = !about.has_picture;
}

function choose(moment) {
  shown.moment = { start: moment.start ?? 0, end: moment.end ?? 0 };
  seek(shown.moment.start);
  offerActions();
}

/** A line of a list that plays its moment. */
function line(moment, time, ...content) {
  const button = element("button", "", element("span", "when", time), element("span", "what", ...content));
  button.addEventListener("click", () => {
    history.replaceState(history.state, "", `/?${changed(asked(), placeOf(moment))}`);
    choose(moment);
  });
  return Object.assign(element("li", "", button), { moment });
}

function listMoments(found, query) {
  const when = (moment) => (moment.start === null ? "" : span(moment));
  moments.replaceChildren(...found.map((moment) => line(moment, when(moment), ...evidence(moment, query))));
}

/** A source is named where it changes. */
function listTranscript(lines) {
  byId("transcript-title").hidden = !lines.length;
  lines.forEach((own, index) => {
    const source = own.source === lines[index - 1]?.source ? [] : [badge(own.source), " "];
    transcript.append(line(own, clock(own.start), ...source, own.text));
  });
}

/** List the moments of this file that match. */
async function find(search) {
  shown.finding?.abort();
  const { signal } = (shown.finding = new AbortController());
  say(insideNote, "Searching…");
  try {
    const answer = await json(`/api/search?${changed([], { ...search, video: shown.key, run: shown.run })}`, signal);
    listMoments(answer.results[0]?.moments ?? [], search.q);
    say(insideNote, answer.nothing_matches || !moments.children.length ? "Nothing here matches well." : "");
  } catch (error) {
    complain(insideNote, signal)(error);
  }
}

/** Mark the lines that are playing, and keep the transcript at them unless someone is reading it. */
function markLines() {
  const time = video.currentTime + 0.01;
  let entered;
  for (const item of [...moments.children, ...transcript.children]) {
    const playing = item.moment.start <= time && time < item.moment.end;
    if (playing && !item.classList.contains("playing") && item.parentElement === transcript) entered ??= item;
    item.classList.toggle("playing", playing);
  }
  if (entered && !transcript.matches(":hover")) transcript.scrollTop = entered.offsetTop - transcript.clientHeight / 3;
}

async function saveMoment() {
  const { about, requests: { signal } } = shown;
  save.disabled = true;
  say(note, "Saving…");
  try {
    const part = about.kind === "photo" ? {} : savedPart(shown);
    const response = await request(`${about.cut}?${new URLSearchParams(part)}`, signal);
    const name = decodeURIComponent(response.headers.get("Content-Disposition").split("UTF-8''")[1]);
    const href = URL.createObjectURL(await response.blob());
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    say(note, `Saved as ${name}`);
  } catch (error) {
    complain(note, signal)(error);
  } finally {
    save.disabled = false;
  }
}

/** Browsers keep the clipboard from a page that is neither local nor on HTTPS. */
async function share() {
  const link = `${location.origin}/?${new URLSearchParams(picked(["v", "t", "end"]))}`;
  const copied = await navigator.clipboard?.writeText(link).then(() => true, () => false);
  say(note, `${copied ? "Copied" : "Copy this link"}: ${link}`);
}

function leave() {
  if (dialog.open || !shown) return;
  video.pause();
  if (history.state?.opened) return history.back();
  history.replaceState(history.state, "", `/?${searchPart()}`);
  follow();
}

dialog.addEventListener("close", leave);
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
byId("close").addEventListener("click", () => dialog.close());
video.addEventListener("timeupdate", markLines);
save.addEventListener("click", saveMoment);
byId("share").addEventListener("click", share);
byId("similar").addEventListener("click", () => {
  goLike(shown.key, shown.about.kind === "photo" ? null : video.currentTime.toFixed(2));
});
byId("inside-form").addEventListener("submit", (event) => {
  event.preventDefault();
  if (insideQuery.value.trim()) find({ q: insideQuery.value });
});
