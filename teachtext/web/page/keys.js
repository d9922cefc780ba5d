// The arrow keys move among the cards of all columns, and / goes to the search box.
import { byId } from "./elements.js";

const query = byId("query");

/** The nearest card in a direction. At the edge of the page, left and right go on in the order of the results. */
function neighbour(item, key) {
  const here = item.getBoundingClientRect();
  const places = [...document.querySelectorAll(".result")].map((other) => {
    const { left, top } = other.getBoundingClientRect();
    return { other, across: Math.round(left - here.left), down: Math.round(top - here.top) };
  });
  const sign = key === "ArrowRight" || key === "ArrowDown" ? 1 : -1;
  const sideways = key === "ArrowRight" || key === "ArrowLeft";
  const ahead = places.filter(({ across, down }) => sign * (sideways ? across : down) > 0);
  const distance = ({ across, down }) => (sideways ? Math.abs(across) + 10 * Math.abs(down) : 10 * Math.abs(across) + Math.abs(down));
  const [nearest] = ahead.sort((first, second) => distance(first) - distance(second));
  return nearest?.other ?? (sideways ? (sign > 0 ? item.nextElementSibling : item.previousElementSibling) : null);
}

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || byId("player").open) return;
  const item = event.target.closest(".result");
  if (event.key === "/" && !event.target.matches("input:not([type=checkbox])")) {
    query.select();
    query.focus();
  } else if (event.key === "ArrowDown" && event.target === query) {
    document.querySelector(".card")?.focus();
  } else if (item && event.key.startsWith("Arrow")) {
    const card = neighbour(item, event.key)?.querySelector(".card");
    (card ?? (event.key === "ArrowUp" ? query : null))?.focus();
  } else {
    return;
  }
  event.preventDefault();
});
