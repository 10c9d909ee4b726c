"use strict";
const [filter, live, trouble, main] = ["filter", "live", "trouble", "taskdebug"].map((id) => document.getElementById(id));

// The view. All that the reader has chosen is in the URL, and nowhere else.

const parameter = (name) => new URLSearchParams(location.search).get(name) ?? "";
const listed = (list) => parameter(list).split(".").filter(Boolean);

// address returns the page's query with some changes. It has no user or password, which fetch would refuse, and print.
function address(changes) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return `?${query}`;
}

function applyChoices(root) {
  for (const button of root.querySelectorAll("[data-list]")) {
    const { list, item } = button.dataset;
    const isListed = listed(list).includes(item) || listed(list).includes("all");
    button.setAttribute("aria-expanded", isListed !== (list === "closed"));
  }
}

function viewChanged() {
  applyChoices(main);
  for (const link of document.querySelectorAll("a[data-format]")) link.setAttribute("href", address({ format: link.dataset.format }));
}

main.addEventListener("click", ({ target }) => {
  const { list, item } = target.dataset;
  if (!list) return;
  const every = [...main.querySelectorAll(`[data-list="${list}"]`)].map((button) => button.dataset.item);
  const items = new Set(listed(list).includes("all") ? every : listed(list));
  if (!items.delete(item)) items.add(item);
  history.pushState(null, "", address({ [list]: [...items].join(".") }));
  viewChanged();
  // Some parts are sent only when they are open. And the service keeps a request once it hears that it is open.
  if ((target.hasAttribute("data-fetches") && (items.has(item) || list === "unfold")) || (live.checked && list === "open")) refresh();
});

let typing;
filter.addEventListener("input", () => {
  // One spell of typing is one step for the Back button.
  history[history.state === "typing" ? "replaceState" : "pushState"]("typing", "", address({ filter: filter.value }));
  viewChanged();
  clearTimeout(typing);
  typing = setTimeout(refresh, 200);
});
filter.addEventListener("change", () => history.replaceState(null, ""));
filter.form.addEventListener("submit", (event) => {
  event.preventDefault();
  clearTimeout(typing);
  refresh();
});
addEventListener("popstate", () => {
  filter.value = parameter("filter");
  viewChanged();
  refresh();
});

viewChanged();
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") { // by a link, which may be to something far down
  const opened = [...main.querySelectorAll('#lost, [aria-expanded="true"]:not([data-list="closed"])')];
  const latest = listed("open").at(-1);
  (opened.find((part) => part.dataset.item === latest) ?? opened.at(-1))?.scrollIntoView();
}

// Updating in place. Unless the filter has changed, whatever has the focus or is selected is never moved, removed or rewritten.

let heldBack = false; // the selection has kept some text from changing
let spares = true; // what is in use stays, although it is no longer there

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

const isInUse = (node) => node.contains(document.activeElement) || isSelected(node);

// keyed gives each child a key that its counterpart has too.
function keyed(parent) {
  const counts = new Map();
  return new Map([...parent.childNodes].map((child) => {
    const key = `${child.nodeName} ${child.dataset?.key ?? ""}`;
    counts.set(key, (counts.get(key) ?? 0) + 1);
    return [`${key} ${counts.get(key)}`, child];
  }));
}

function update(node, next) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data === next.data) return;
    if (isSelected(node)) heldBack = true;
    else node.data = next.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...next.getAttributeNames()])) {
    if (!next.hasAttribute(name)) node.removeAttribute(name);
    else if (node.getAttribute(name) !== next.getAttribute(name)) node.setAttribute(name, next.getAttribute(name));
  }
  const [old, fresh] = [keyed(node), keyed(next)];
  const staying = new Set();
  for (const [key, child] of old) {
    if (fresh.has(key)) continue;
    if (spares && isInUse(child)) {
      child.classList?.add("gone");
      staying.add(child);
    } else {
      child.remove();
    }
  }
  let place = node.firstChild;
  for (const [key, counterpart] of fresh) {
    const child = old.get(key) ?? counterpart;
    if (child !== counterpart) update(child, counterpart);
    while (staying.has(place)) place = place.nextSibling;
    if (child === place || (child !== counterpart && isInUse(child))) place = child.nextSibling;
    else node.insertBefore(child, place);
  }
}

// rowsBeingRead returns those that the page should hold still, the likeliest first.
function rowsBeingRead() {
  const top = document.querySelector("header").offsetHeight;
  const rows = [...main.querySelectorAll(".row, pre")].map((row) => ({ row, box: row.getBoundingClientRect() }))
    .filter(({ box }) => box.bottom > top && box.top < innerHeight);
  const attended = rows.filter(({ row }) => isInUse(row) || row.matches(":hover"));
  return scrollY > 0 ? [...attended, ...rows] : attended;
}

function show(next, holdStill) {
  const rows = holdStill ? rowsBeingRead() : [];
  const scrolled = [...main.querySelectorAll(".scrolls")].map((box) => [box, box.scrollLeft]);
  applyChoices(next);
  [heldBack, spares] = [false, holdStill];
  update(main, next);
  for (const [box, left] of scrolled) box.scrollLeft = left;
  const kept = rows.find(({ row }) => row.isConnected);
  if (kept) scrollBy(0, kept.row.getBoundingClientRect().top - kept.box.top);
}

// Refreshing.

const [quickest, slowest, patience, timeout] = [2000, 6000, 3000, 20000];
let shownFilter = parameter("filter");
let due = performance.now() + quickest; // when the next refresh is, or was
let askedAt; // when the service was first asked for the answer that has yet to come
let failure = "";
let pending; // the controller of the request that is under way

class Refusal extends Error {}

async function refresh() {
  pending?.abort();
  const request = (pending = new AbortController());
  const [began, wanted] = [performance.now(), parameter("filter")];
  askedAt ??= began;
  try {
    const response = await fetch(location.origin + location.pathname + location.search,
      { signal: AbortSignal.any([request.signal, AbortSignal.timeout(timeout)]) });
    if (!response.ok) throw new Refusal(`the service answered with status ${response.status}`);
    const next = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("taskdebug");
    if (!next) throw new Refusal("the answer was another page, perhaps to sign in; reload this one");
    show(next, wanted === shownFilter);
    [shownFilter, failure] = [wanted, ""];
  } catch (error) {
    if (request.signal.aborted) return;
    failure = error instanceof Refusal ? error.message : "the service does not answer, or wants you to sign in";
  }
  pending = askedAt = undefined;
  // The more a snapshot costs the program, the less often it is asked for one.
  due = performance.now() + (failure ? quickest : Math.min(Math.max(quickest, 5 * (performance.now() - began)), slowest));
  report();
}

function report() {
  const late = pending && performance.now() > askedAt + patience ? "the service has yet to answer" : "";
  const why = failure || late || (live.checked ? "" : "refresh is off");
  const text = why ? `Not up to date: ${why}. This is from ${main.dataset.time}.` : heldBack ? "The selected text is not being updated." : "";
  if (trouble.textContent !== text) trouble.textContent = text;
  document.body.classList.toggle("stale", Boolean(failure || late));
}

function tick() {
  if (live.checked && !document.hidden && !pending && performance.now() >= due) refresh();
  report();
}

live.addEventListener("change", () => {
  due = performance.now();
  tick();
});
document.addEventListener("visibilitychange", () => {
  if (document.hidden || !live.checked) return;
  // A browser may freeze a hidden tab, so neither a late answer nor a failure from that time says anything of the service.
  [askedAt, failure] = [undefined, ""];
  refresh();
  report();
});
setInterval(tick, 250);
