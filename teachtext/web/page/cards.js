// A result as a card.
import { goLike } from "./address.js";
import { clock, copy, element, evidence, span } from "./elements.js";
import { open } from "./player.js";

const MOST_MOMENTS = 6; // The player lists all.
const MOST_COPIES = 3;

/** `search` holds the parameters that found the result. */
export function card(result, index, search) {
  const item = copy("card");
  const part = (selector) => item.querySelector(selector);
  const [best] = result.moments;
  const timed = result.kind === "photo" ? [] : result.moments.filter((moment) => moment.start !== null);
  const slash = result.video.lastIndexOf("/") + 1;
  item.dataset.kind = result.kind;
  part(".rank").textContent = index + 1;
  item.classList.toggle("weak", result.weak);
  part(".score").textContent = result.weak ? "weak match" : result.score.toFixed(3);
  part(".score").title = `Score ${result.score.toFixed(3)}`;
  part(".time").textContent = result.kind === "photo" ? "Photo" : timed.includes(best) ? span(best) : "";
  part(".folder").textContent = result.video.slice(0, slash);
  part(".file").textContent = result.video.slice(slash);
  part(".stale").hidden = !result.stale;
  part(".why").append(...(best ? evidence(best, search.q ?? "") : []));
  if (!best?.evidence.some(({ source }) => source === "captions")) part(".caption").textContent = result.caption ?? "";
  part(".copies").textContent = copies(result.copies);
  if (result.thumbnail) {
    part("img").addEventListener("error", () => part(".picture").classList.add("missing"));
    part("img").src = result.thumbnail;
  }
  part(".card").addEventListener("click", () => open(result, best, search));
  if (timed.length > 1) part(".moments").append(...momentButtons(result, timed, search));
  part(".like").hidden = result.kind === "audio";
  part(".like").addEventListener("click", () => goLike(result.key, best?.time));
  return item;
}

/** The best moments, in the order of the video. */
function momentButtons(result, moments, search) {
  const shown = moments.slice(0, MOST_MOMENTS).sort((first, second) => first.start - second.start);
  const buttons = shown.map((moment) => {
    const button = element("button", "", clock(moment.start));
    button.addEventListener("click", () => open(result, moment, search));
    return button;
  });
  return moments.length > shown.length ? [...buttons, `+${moments.length - shown.length}`] : buttons;
}

function copies(names) {
  if (!names.length) return "";
  const rest = names.length > MOST_COPIES ? ` and ${names.length - MOST_COPIES} more` : "";
  return `Same as ${names.slice(0, MOST_COPIES).join(", ")}${rest}`;
}
