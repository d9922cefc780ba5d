// Plays a video from a time: the file itself if this browser can, or else pieces that the server converts.
import { request } from "./request.js";

const PIECES_AHEAD = 2;
const HLS = "application/vnd.apple.mpegurl";
const video = document.getElementById("video");
let wanted; // Where to start, once the source can seek.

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

/** Returns only if the browser cannot play the address, or cannot go on. */
async function playAddress(url, needsPicture, signal) {
  video.src = url;
  if ((await next(video, ["loadedmetadata", "error"], signal)) === "error") return;
  if (needsPicture && !video.videoWidth) return; // A browser that lacks the picture's codec still plays the sound.
  seek(wanted);
  await next(video, ["error"], signal);
  wanted = video.currentTime || wanted;
}

/** Returns only if the browser cannot go on. */
async function playPieces({ duration, pieces }, signal) {
  const source = new MediaSource();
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
    const first = numberAt(latest === undefined ? wanted : video.currentTime);
    let number = first;
    while (number <= last && (number === latest || held(number))) number++;
    if (number > Math.min(last, first + PIECES_AHEAD)) {
      if (number > last && source.readyState === "open") source.endOfStream();
      if ((await next(video, ["timeupdate", "seeking", "error"], signal)) === "error") return;
      continue;
    }
    const data = await (await request(pieces.url + number, signal)).arrayBuffer();
    buffer.timestampOffset = number * pieces.seconds;
    buffer.appendBuffer(data);
    if ((await next(buffer, ["updateend", "error"], signal)) === "error") return;
    if (!video.readyState && (await next(video, ["loadedmetadata", "error"], signal)) === "error") return;
    if (latest === undefined) seek(wanted);
    latest = number;
  }
}

/** Play from a time: now, or as soon as the video has loaded. */
export function seek(time) {
  wanted = time;
  if (!video.readyState) return;
  video.currentTime = time;
  video.play().catch(() => {}); // If the browser wants a click first, its controls offer one.
}

/** Play from the time last given to `seek`, until `signal` aborts. Throws if no way works. */
export async function play(about, signal, onConverting) {
  if (about.file) await playAddress(about.file, about.has_picture, signal);
  onConverting();
  if (window.MediaSource?.isTypeSupported(about.pieces.type)) await playPieces(about, signal);
  else if (video.canPlayType(HLS)) await playAddress(about.hls, false, signal);
  else throw new Error("This browser plays neither this file nor H.264.");
  throw new Error("This browser could not play the converted video.");
}

export function stop() {
  video.removeAttribute("src");
  video.removeAttribute("poster");
  video.load();
}
