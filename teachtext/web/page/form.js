// The search box, its filters and the choice of models.
import { asked, changed, FILTERS, go, picked } from "./address.js";
import { byId, element, SOURCES } from "./elements.js";
import { label } from "./results.js";
import { about } from "./status.js";

const NONE = "(none)"; // No run can have this name.
const [form, query, run, other, sources, unfold] = ["form", "query", "run", "other", "sources", "unfold"].map(byId);
const fields = ["folder", "after", "before"].map(byId);

/** Offer what the server has, and what the address asks for even if it has gone: the search then says so. */
export function offerChoices() {
  const parameters = asked();
  const offered = about.runs.map((name) => name ?? "");
  const gone = ["run", "other"].flatMap((name) => parameters.getAll(name)).filter((name) => !offered.includes(name));
  const options = () => [
    ...offered.map((name) => new Option(label(name), name)),
    ...gone.map((name) => new Option(`${label(name)} (gone)`, name)),
  ];
  run.replaceChildren(...options());
  other.replaceChildren(new Option("nothing", NONE), ...options());
  run.value = parameters.get("run") ?? offered[0];
  other.value = parameters.get("other") ?? NONE;
  for (const choice of [run, other]) choice.parentElement.hidden = run.length < 2;

  const only = parameters.get("only")?.split(",") ?? [];
  const names = [...new Set([...about.sources, ...only])];
  if (sources.shows !== (sources.shows = names.join())) sources.replaceChildren(...names.map(sourceBox));
  for (const box of sources.querySelectorAll("input")) box.checked = only.includes(box.value);
  sources.hidden = names.length < 2;
  byId("folders").replaceChildren(...about.folders.map((name) => new Option(name)));
}

function sourceBox(name) {
  const box = Object.assign(document.createElement("input"), { type: "checkbox", value: name });
  return element("label", "", box, SOURCES[name] ?? name);
}

export function fillForm() {
  const parameters = asked();
  const active = FILTERS.filter((name) => parameters.get(name)).length;
  query.value = parameters.get("q") ?? "";
  for (const field of fields) {
    const value = parameters.get(field.name) ?? "";
    if (field.value !== value) field.value = value; // Setting a date would disturb someone who is typing it.
  }
  unfold.textContent = active ? `Filters (${active})` : "Filters";
  byId("clear").hidden = !active;
  offerChoices();
}

function submit() {
  const only = [...sources.querySelectorAll(":checked")].map((box) => box.value).join();
  const like = asked().has("like") && !query.value.trim();
  go(changed([], {
    ...(like ? picked(["like", "time"]) : { q: query.value }),
    run: run.length > 1 ? run.value : null,
    other: other.length && other.value !== NONE ? other.value : null,
    only: only || null,
    ...Object.fromEntries(fields.map((field) => [field.name, field.value.trim() || null])),
  }));
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  submit();
});
byId("filters").addEventListener("change", ({ target }) => {
  const yearIsHalfTyped = target.type === "date" && target.value.startsWith("0");
  if (!yearIsHalfTyped) submit();
});
byId("clear").addEventListener("click", () => go(changed(asked(), Object.fromEntries(FILTERS.map((name) => [name, null])))));
unfold.addEventListener("click", () => unfold.setAttribute("aria-expanded", form.classList.toggle("unfolded")));
