// The page's address says what it shows, so links, Back and Reload work.

export const FILTERS = ["only", "in", "after", "before"];
const PLAYER = ["v", "t", "end"];

export const asked = () => new URLSearchParams(location.search);

/** The address without the player's part. */
export function searchPart() {
  const parameters = asked();
  for (const name of PLAYER) parameters.delete(name);
  return parameters;
}

/** These parameters of the address, as far as it has them. */
export const picked = (names) => Object.fromEntries([...asked()].filter(([name]) => names.includes(name)));

/** `base` with some values set. An undefined or null one is taken out. */
export function changed(base, values) {
  const entries = Object.entries({ ...Object.fromEntries(base), ...values });
  return new URLSearchParams(entries.filter(([, value]) => value !== undefined && value !== null));
}

/** Keep values with this entry of the history. They outlast a reload. */
export const remember = (values) => history.replaceState({ ...history.state, ...values }, "");

/** Go to another address, with `state` for its entry of the history, and tell the page. */
export function go(parameters, state = {}) {
  const again = `${parameters}` === `${asked()}`;
  remember({ scroll: scrollY });
  history[again ? "replaceState" : "pushState"](state, "", `/?${parameters}`);
  dispatchEvent(new CustomEvent("moved", { detail: { again } }));
}

/** Ask for what looks like a moment, with the model and the filters of the present search. */
export function goLike(key, time) {
  const kept = picked(["run", "other", "in", "after", "before"]);
  go(changed([], { like: key, time, ...kept }));
}
