// Plays a result from its moment: the file itself if this browser can, or else pieces that the server converts.
import { json, request } from "./request.js";

const PIECES_AHEAD = 2;
const [dialog, video, title, note] = ["player", "video", "playing", "note"].map((id) => document.getElementById(id));
let current;

export const clock = (seconds) =>
  new Date(seconds * 1000).toISOString().slice(11, 19).replace(/^0(0:0?)?/, "");

/** The name of the first of these events. It fails once the player is closed. */
function next(target, names, signal) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const waiting = new AbortController();
    const listen = (emitter, name, settle) =>
      emitter.addEventListener(name, () => (waiting.abort(), settle()), { signal: waiting.signal });
    for (const name of names) listen(target, name, () => resolve(name));
    listen(signal, "abort", () => reject(signal.reason));
  });
}

async function playFile(url, time, signal) {
  video.src = url;
  // A browser that lacks the picture's codec may still play the sound.
  if ((await next(video, ["loadedmetadata", "error"], signal)) === "error" || !video.videoWidth) return time;
  start(time);
  await next(video, ["error"], signal);
  return video.currentTime || time;
}

async function playPieces({ duration, pieces }, time, signal) {
  const Source = window.MediaSource ?? window.ManagedMediaSource;
  if (!Source?.isTypeSupported(pieces.type)) throw new Error("This browser plays neither this file nor H.264.");
  const source = new Source();
  video.src = URL.createObjectURL(source);
  await next(source, ["sourceopen"], signal);
  URL.revokeObjectURL(video.src);
  source.duration = duration;
  const buffer = source.addSourceBuffer(pieces.type);
  const last = Math.max(0, Math.ceil(duration / pieces.seconds - 0.01) - 1);
  const numberAt = (seconds) => Math.min(last, Math.floor(seconds / pieces.seconds));
  const held = (number) => {
    const middle = (number * pieces.seconds + Math.min(duration, (number + 1) * pieces.seconds)) / 2;
    const ranges = buffer.buffered;
    return Array.from({ length: ranges.length }).some((_, i) => ranges.start(i) <= middle && middle < ranges.end(i));
  };
  let latest;
  for (;;) {
    const first = numberAt(latest === undefined ? time : video.currentTime);
    let number = first;
    while (number <= last && (number === latest || held(number))) number++;
    if (number > Math.min(last, first + PIECES_AHEAD)) {
      if (number > last && source.readyState === "open") source.endOfStream();
      if ((await next(video, ["timeupdate", "seeking", "error"], signal)) === "error") break;
      continue;
    }
    const data = await (await request(pieces.url + number, signal)).arrayBuffer();
    buffer.timestampOffset = number * pieces.seconds;
    buffer.appendBuffer(data);
    if ((await next(buffer, ["updateend", "error"], signal)) === "error") break;
    if (latest === undefined) start(time);
    latest = number;
  }
  throw new Error("This browser could not play the converted video.");
}

function start(time) {
  video.currentTime = time;
  video.play().catch(() => {}); // If the browser wants a click first, its controls offer one.
}

export async function play(result) {
  current?.abort();
  const { signal } = (current = new AbortController());
  let time = result.time ?? 0;
  title.textContent = result.video;
  video.poster = result.thumbnail;
  video.hidden = false;
  note.className = "";
  note.textContent = "Loading…";
  const facts = [result.time !== null && `Best match at ${clock(time)}`, result.caption && `“${result.caption}”`];
  const described = facts.filter(Boolean).join(" · ");
  video.addEventListener("canplay", () => (note.textContent = described), { signal });
  dialog.showModal();
  try {
    const about = await json(result.playback, signal);
    if (about.file) time = await playFile(about.file, time, signal);
    note.textContent = "Converting for this browser…";
    await playPieces(about, time, signal);
  } catch (error) {
    if (signal.aborted) return;
    video.hidden = true;
    video.pause();
    note.className = "error";
    note.textContent = error.message;
  }
}

dialog.addEventListener("close", () => {
  if (dialog.open) return;
  current.abort();
  video.removeAttribute("src");
  video.load();
});
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
document.getElementById("close").addEventListener("click", () => dialog.close());
