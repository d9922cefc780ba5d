// Keeps the page in step with its address and with the server.
import { asked, remember, searchPart } from "./address.js";
import { byId, say } from "./elements.js";
import { fillForm, offerChoices } from "./form.js";
import "./keys.js";
import { follow } from "./player.js";
import { noteNewVideos, showResults } from "./results.js";
import { about, watch } from "./status.js";

let searched, scrolling;

/** Opening or closing the player leaves the results as they are. */
function show(event) {
  if (!about) return;
  const search = `${searchPart()}`;
  if (search !== searched || event?.detail?.again) {
    searched = search;
    document.title = [asked().get("q")?.trim(), "teachtext"].filter(Boolean).join(" · ");
    fillForm();
    showResults();
  }
  follow();
}

function serverChanged(before) {
  const differs = (...names) => names.some((name) => JSON.stringify(before[name]) !== JSON.stringify(about[name]));
  if (!before) {
    const typed = byId("query").value;
    show();
    byId("query").value ||= typed;
    return;
  }
  if (differs("runs", "sources", "folders")) offerChoices();
  if (differs("revision", "waiting") || (!about.ready && differs("indexing"))) noteNewVideos();
}

history.scrollRestoration = "manual"; // The browser would try it before the results are there.
addEventListener("popstate", show);
addEventListener("moved", show);
addEventListener("scroll", () => {
  clearTimeout(scrolling); // Browsers limit how often the history is written.
  scrolling = setTimeout(() => document.querySelector("[aria-busy]") || remember({ scroll: scrollY }), 100);
});
say(byId("message"), "Loading…");
watch(serverChanged, (error) => say(byId("message"), error.message, true));
