"use strict";
const [filter, live, trouble, main] = ["filter", "live", "trouble", "taskdebug"].map((id) => document.getElementById(id));

// What the reader has chosen, so that a refresh keeps it so.
const closed = new Map(); // by path
const unfolded = new Set(); // of keys

function applyChoices(root) {
  for (const node of [root, ...root.querySelectorAll("[data-path]")]) {
    if (!closed.has(node.dataset.path)) continue;
    node.toggleAttribute("data-closed", closed.get(node.dataset.path));
    node.querySelector(":scope > .row > .twist")?.setAttribute("aria-expanded", !closed.get(node.dataset.path));
  }
}

main.addEventListener("click", (event) => {
  const node = event.target.closest(".node");
  if (event.target.matches(".twist")) {
    closed.set(node.dataset.path, !node.hasAttribute("data-closed"));
    applyChoices(node);
  } else if (event.target.matches("button.count")) {
    if (!unfolded.delete(node.dataset.key)) unfolded.add(node.dataset.key);
    closed.set(node.dataset.path, false);
    refresh();
  }
});

// Updating in place. Whatever has the focus or is selected is never moved, removed or rewritten.

let heldBack = false; // the selection has kept some text from changing

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

const isInUse = (node) => node.contains(document.activeElement) || isSelected(node);

// A waterfall that is being read stays, although newer requests have taken its place.
const isPinned = (node) => isInUse(node) || node.matches?.(".request:not([data-closed])");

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
    if (isPinned(child)) {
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
  heldBack = false;
  update(main, next);
  for (const [box, left] of scrolled) box.scrollLeft = left;
  const kept = rows.find(({ row }) => row.isConnected);
  if (kept) scrollBy(0, kept.row.getBoundingClientRect().top - kept.box.top);
}

// Refreshing.

const [quickest, slowest, patience, timeout] = [2000, 6000, 3000, 20000];
let shownAt = new Date();
let shownFilter = filter.value;
let due = performance.now() + quickest; // when the next refresh is, or was
let failure = "";
let pending; // the controller of the request that is under way

// address has no user or password, which fetch would refuse, and print.
function address(more) {
  const query = new URLSearchParams(location.search);
  query.set("filter", filter.value);
  for (const [name, value] of Object.entries(more)) query.set(name, value);
  if (!filter.value) query.delete("filter");
  return `?${query}`;
}

class Refusal extends Error {}

async function refresh() {
  pending?.abort();
  const request = (pending = new AbortController());
  const [began, wanted] = [performance.now(), filter.value];
  due = Math.min(due, began);
  try {
    const response = await fetch(location.origin + location.pathname + address({ unfold: [...unfolded].join() }),
      { signal: AbortSignal.any([request.signal, AbortSignal.timeout(timeout)]) });
    if (!response.ok) throw new Refusal(`the service answered with status ${response.status}`);
    const next = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("taskdebug");
    if (!next) throw new Refusal("the answer was another page, perhaps to sign in; reload this one");
    show(next, wanted === shownFilter);
    [shownAt, shownFilter, failure] = [new Date(), wanted, ""];
  } catch (error) {
    if (request.signal.aborted) return;
    failure = error instanceof Refusal ? error.message : "the service does not answer, or wants you to sign in";
  }
  pending = undefined;
  // The more a snapshot costs the program, the less often it is asked for one.
  due = performance.now() + (failure ? quickest : Math.min(Math.max(quickest, 5 * (performance.now() - began)), slowest));
  report();
}

function report() {
  const late = live.checked && performance.now() > due + patience ? "the service has yet to answer" : "";
  const why = failure || late || (live.checked ? "" : "refresh is off");
  const text = why ? `Not up to date: ${why}. This is from ${shownAt.toLocaleTimeString()}.` : heldBack ? "The selected text is not being updated." : "";
  if (trouble.textContent !== text) trouble.textContent = text;
  document.body.classList.toggle("stale", Boolean(failure || late));
}

function tick() {
  if (live.checked && !document.hidden && !pending && performance.now() >= due) refresh();
  report();
}

let typing;
function filterChanged(delay) {
  history.replaceState(null, "", address({}));
  for (const link of document.querySelectorAll("a[data-format]")) link.setAttribute("href", address({ format: link.dataset.format }));
  clearTimeout(typing);
  typing = setTimeout(refresh, delay);
}

filter.addEventListener("input", () => filterChanged(200));
filter.form.addEventListener("submit", (event) => {
  event.preventDefault();
  filterChanged(0);
});
live.addEventListener("change", () => {
  due = performance.now();
  tick();
});
document.addEventListener("visibilitychange", tick);
setInterval(tick, 250);
