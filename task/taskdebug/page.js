"use strict";
const filter = document.getElementById("filter");
const live = document.getElementById("live");
const trouble = document.getElementById("trouble");

// What the reader has opened or closed, by key, so that a refresh keeps it so.
const chosen = new Map();
document.addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentElement;
  if (details) chosen.set(details.dataset.key, !details.open);
});

let timer;
let latest = 0;

function refreshIn(ms, forced) {
  clearTimeout(timer);
  timer = setTimeout(() => refresh(forced), ms);
}

async function refresh(forced) {
  const request = ++latest;
  const began = performance.now();
  const selecting = !getSelection().isCollapsed;
  if (forced || (live.checked && !document.hidden && !selecting)) {
    try {
      const url = new URL(location.href);
      url.searchParams.set("filter", filter.value);
      const response = await fetch(url);
      if (!response.ok) throw new Error(response.statusText);
      const main = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
      if (request !== latest) return;
      for (const details of main.querySelectorAll("details")) {
        details.open = chosen.get(details.dataset.key) ?? details.open;
      }
      document.querySelector("main").replaceWith(main);
      if (forced) history.replaceState(null, "", url);
      trouble.textContent = "";
    } catch (error) {
      trouble.textContent = "Not up to date: " + error.message;
    }
  }
  // The more a snapshot costs the program, the less often it is asked for one.
  if (request === latest) refreshIn(Math.max(2000, 10 * (performance.now() - began)), false);
}

filter.addEventListener("input", () => refreshIn(200, true));
refreshIn(2000, false);
