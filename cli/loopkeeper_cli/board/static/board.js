// The board's search, its filter and its counts. They work on what the page holds, and ask the server nothing.

import { byId } from "./page.js";

const [search, repository, closed] = [byId("search"), byId("repository"), document.querySelector("details.Closed")];
const asked = new URLSearchParams(location.search);
let chosen = asked.get("repository") ?? "";
search.value = asked.get("search") ?? "";

function offer(names) {
  const known = [...new Set([...names, chosen])].filter(Boolean).sort();
  const [all, ...offered] = repository.options;
  if (known.join() !== offered.map((option) => option.value).join()) {
    repository.replaceChildren(all, ...known.map((name) => new Option(name)));
  }
  repository.value = chosen;
}

function refresh() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const names = [];
  let matches = 0;
  for (const stage of document.querySelectorAll(".stage")) {
    let count = 0;
    for (const part of stage.querySelector(".cards").children) {
      const name = part.firstElementChild.dataset.repository;
      const text = words.length ? part.textContent.toLowerCase() : "";
      const shown = (!chosen || name === chosen) && words.every((word) => text.includes(word));
      if (part.hidden === shown) part.hidden = !shown;
      names.push(name);
      count += shown;
    }
    stage.querySelector(".count").textContent = count;
    stage.hidden = !count;
    matches += count;
  }
  offer(names);
  byId("empty").hidden = names.length > 0;
  document.querySelector(".filters").hidden = !names.length;
  byId("no-match").hidden = !names.length || matches > 0;
  const waiting = byId("NeedsYou").childElementCount;
  document.title = waiting ? `(${waiting}) loopkeeper` : "loopkeeper";
}

function choose() {
  chosen = repository.value;
  closed.open = search.value.trim() !== "";
  refresh();
  const query = Object.entries({ search: search.value, repository: chosen }).filter(([, value]) => value);
  history.replaceState(null, "", query.length ? `?${new URLSearchParams(query)}` : "/");
}

search.oninput = repository.onchange = choose;
document.addEventListener("updated", refresh);
closed.open = search.value.trim() !== "";
refresh();
