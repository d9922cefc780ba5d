// What the server has now, and how far its indexing has come. An open tab keeps asking.
import { byId, count, element, folded } from "./elements.js";
import { json } from "./request.js";

const STATES = { waiting: "waiting", hashing: "reading files", loading: "loading the model", done: "done", failed: "failed" };
export let about;

export const isIndexing = () => about.indexing.some(({ state }) => state !== "done" && state !== "failed");

/** Call `onChange(before)` with the first answer, and with each that differs from the one before. */
export async function watch(onChange, onError) {
  for (;;) {
    try {
      const [before, now] = [about, await json("/api/about")];
      if (JSON.stringify(before) !== JSON.stringify(now)) {
        about = now;
        draw();
        onChange(before);
      }
    } catch (error) {
      if (!about) onError(error); // Later on, the next search says what is wrong.
    }
    await pause(about && (isIndexing() || !about.ready) ? 1000 : 5000);
  }
}

/** A hidden tab waits until it is looked at again. */
function pause(milliseconds) {
  return new Promise((resolve) => {
    document.onvisibilitychange = () => document.hidden || resolve();
    setTimeout(document.onvisibilitychange, milliseconds);
  });
}

function draw() {
  byId("about").textContent = about.ready ? `${about.dataset} · ${count(about.videos, "file")}` : about.dataset;
  byId("stages").replaceChildren(...(isIndexing() ? about.indexing.map(stage) : []));
  const troubles = byId("troubles");
  const errors = about.indexing.filter(({ error }) => error).map(({ title, error }) => `${title}: ${error}`);
  const failures = about.indexing.flatMap(({ failures }) => failures);
  const reasons = [...new Map(failures.map(({ video, reason }) => [video, `${video}: ${reason}`])).values()];
  if (troubles.shows === (troubles.shows = JSON.stringify([errors, reasons]))) return; // An unfolded list stays so.
  troubles.replaceChildren(...errors.map((text) => element("p", "error", text)));
  if (reasons.length) troubles.append(folded(`${count(reasons.length, "file")} could not be read`, reasons));
}

function stage({ title, state, done, total }) {
  const bar = document.createElement("progress");
  bar.value = state === "done" ? 1 : state === "encoding" && total ? done / total : 0;
  bar.ariaLabel = title;
  const text = STATES[state] ?? `${done.toLocaleString("en")} of ${total.toLocaleString("en")}`;
  return element("li", state, element("b", "", title), " ", element("span", "", text), bar);
}
