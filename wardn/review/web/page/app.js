// The page's state, and what keys and clicks do to it.
//
// One key decides, so the selection never moves to another call behind the reviewer's back: a call that was settled
// elsewhere stays on show, inert, until they move on.

import { announce, withdraw } from "./alerts.js";
import { describe } from "./detail.js";
import { $, el, toast } from "./dom.js";
import { ask, connect } from "./link.js";
import * as list from "./list.js";
import { feedRow, runCard } from "./side.js";

const STORE = "jobs"; // the source of escalations, which is no run
const FEED_LENGTH = 100;
const SECOND_LOOK_MS = 1000;

const runs = new Map();
const calls = new Map();
const problems = new Map();
const feed = new Map();
let selected = null;
let connection = "connecting";
let pausedUntil = 0;
let settling = false;

const handlers = {
  welcome({ by }) {
    connection = "live";
    $("#by").value ||= localStorage.by || by;
  },
  lost: () => disconnect("reconnecting"),
  locked: () => disconnect("locked"),
  snapshot({ run: key, now, about, status, items, feed: entries, reviewer }) {
    const run = Object.assign(runs.get(key) ?? {}, { key, about, skew: now - Date.now() / 1000 });
    runs.set(key, run);
    problems.clear();
    if (reviewer) Object.assign($("#by"), { value: reviewer, readOnly: true });
    const present = new Set(items.map((item) => item.id));
    for (const call of calls.values()) if (call.run === run && !present.has(call.item.id)) remove(call);
    for (const item of items) put(run, item);
    for (const entry of entries) handlers.feed({ run: key, entry });
    handlers.status({ run: key, status });
  },
  item: ({ run, item }) => put(runs.get(run), item),
  removed: ({ run, id }) => remove(calls.get(`${run}/${id}`)),
  feed({ run, entry }) {
    const key = [run, entry.at, entry.id, entry.outcome].join("/");
    if (!feed.has(key)) feed.set(key, { entry, run: runs.get(run) });
    const call = calls.get(`${run}/${entry.id}`);
    if (call) call.ending = `${entry.id} was ${entry.outcome}${entry.by && ` by ${entry.by}`}.`;
  },
  status({ run: key, status }) {
    const run = Object.assign(runs.get(key), { status });
    if (status.problem) problems.set(key, status.problem);
    else problems.delete(key);
    if (key === STORE) return;
    const [old, card] = [run.card, runCard(run, act)];
    if (old?.isEqualNode(card)) return;
    const buttons = (node) => [...node.querySelectorAll("button")];
    const focused = old ? buttons(old).indexOf(document.activeElement) : -1;
    if (old) old.replaceWith(card);
    else {
      const later = [...runs.values()].filter((other) => other.card && other.about.started > run.about.started);
      $("#runs > div").insertBefore(card, later.sort((a, b) => a.about.started - b.about.started)[0]?.card ?? null);
    }
    if (focused >= 0 && buttons(old).length === buttons(card).length) buttons(card)[focused].focus();
    run.card = card;
  },
  gone({ run: key, problem }) {
    if (problem) problems.set(key, problem);
    else problems.delete(key);
    for (const call of calls.values()) if (call.run.key === key) remove(call, `${call.run.about.name} is out of reach or has ended.`);
    runs.get(key)?.card?.remove();
    runs.delete(key);
  },
};

function disconnect(state) {
  connection = state;
  for (const run of runs.keys()) handlers.gone({ run });
  problems.clear();
  select(null);
}

function put(run, item) {
  const key = `${run.key}/${item.id}`;
  const known = calls.get(key);
  const call = Object.assign(known ?? { key, run }, { item, ending: "" });
  calls.set(key, call);
  list.place(call);
  if (list.groupOf(call) !== "waiting") withdraw(call);
  else if (!known) announce(call, () => calls.has(key) && open(call));
  if (call !== selected) return;
  list.mark(call, true);
  showCall();
}

function remove(call, ending = "") {
  if (!call) return;
  calls.delete(call.key);
  withdraw(call);
  list.drop(call);
  call.ending = ending || call.ending || `${call.item.id} was settled elsewhere.`;
  if (call === selected && !call.deciding) showSettled();
}

function showSettled() {
  pausedUntil = performance.now() + SECOND_LOOK_MS;
  showActions();
}

// After the reviewer's own decision: the next call that waits.
function moveOn(call) {
  const waiting = list.shown("waiting").filter((other) => other !== call);
  select(waiting.find((other) => list.rank(other) >= list.rank(call)) ?? waiting.at(-1) ?? null);
}

const isTyping = () => $("#actions").contains(document.activeElement) && document.activeElement.matches("input");

// Once per burst of updates. Not an animation frame, which a hidden tab never gets.
function settleSoon() {
  if (settling) return;
  settling = true;
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = () => {
    port1.close();
    settling = false;
    settle();
  };
  port2.postMessage(null);
}

function settle() {
  const waiting = list.count();
  const live = [...runs.keys()].filter((key) => key !== STORE).length;
  const gone = selected && !selected.deciding && !calls.has(selected.key);
  if (gone && !waiting && !isTyping()) select(null);
  const stale = gone || (selected && !selected.deciding && list.groupOf(selected) !== "waiting");
  if (waiting && stale && !document.hasFocus()) select(null); // nobody is about to press a key
  if (waiting && !selected) select(list.shown("waiting")[0] ?? null);
  document.title = `${waiting ? `(${waiting}) ` : ""}wardn review`;
  document.body.dataset.connection = connection;
  $("#tab-count").textContent = waiting;
  $("#runs .count").textContent = live;
  setText($("#link"), { live: "Live", reconnecting: "Reconnecting", locked: "Locked", connecting: "Connecting" }[connection]);
  setText($("#problems"), [...problems.values()].join("\n"));
  const [title, advice] = emptyWords(live, waiting);
  setText($("#empty h2"), title);
  setText($("#empty p"), advice);
  setText($("#waiting .quiet"), advice);
  showFeed();
}

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function emptyWords(live, waiting) {
  if (connection === "locked") return ["This page needs its link", "Open the link that “wardn review web” printed."];
  if (connection !== "live") return ["Not connected", "Trying again. Is “wardn review web” still running?"];
  if (waiting) return ["No call matches", "Change the filter to see what waits."];
  if (!live) return ["No live runs", "When an agent starts behind wardn, it appears here."];
  return ["All clear", "A call that needs you appears here at once."];
}

function showFeed() {
  const newest = [...feed].sort(([, a], [, b]) => b.entry.at - a.entry.at);
  for (const [key, line] of newest.splice(FEED_LENGTH)) {
    line.row?.remove();
    feed.delete(key);
  }
  const rows = $("#activity ol");
  newest.forEach(([, line], place) => {
    if (!line.row) rows.insertBefore((line.row = feedRow(line.entry, line.run)), rows.children[place] ?? null);
  });
}

function select(call) {
  if (call === selected) return;
  if (selected) {
    list.mark(selected, false);
    Object.assign(selected, { whole: null, preview: null, problem: null });
  }
  if (isTyping() || $("#allowance").contains(document.activeElement)) document.activeElement.blur();
  selected = call;
  $("#reason").value = "";
  unfold(false);
  $("#empty").hidden = Boolean(call);
  $("#call").hidden = $("#actions").hidden = !call;
  if (!call) return document.body.dataset.view === "detail" && setView("queue");
  list.mark(call, true);
  if ($("#groups").contains(document.activeElement)) call.row.firstChild.focus({ preventScroll: true });
  call.row.scrollIntoView({ block: "nearest" });
  showCall();
  $("#call").scrollTop = 0;
  if (call.item.cut || call.item.preview) loadWhole(call);
}

async function loadWhole(call) {
  const reply = await ask({ type: "show", run: call.run.key, id: call.item.id });
  if (call !== selected) return;
  if (!reply.ok) call.problem = reply.message;
  else Object.assign(call, { whole: { args: reply.item.args, notes: reply.item.notes, cut: false }, preview: reply.preview });
  showCall();
}

function showCall() {
  $("#call").replaceChildren(...describe(selected));
  showActions();
  tick();
}

function showActions() {
  const { item, key, ending } = selected;
  const [gone, group] = [!calls.has(key), list.groupOf(selected)];
  $("#detail").classList.toggle("gone", gone);
  $("#settled").hidden = !gone;
  $("#settled span").replaceChildren(el("span", "", ending));
  for (const node of document.querySelectorAll("#actions form button")) node.disabled = gone;
  $("#approve").hidden = group === "granted";
  $("#approve span").textContent = { open: "Approve", escalated: "Grant once" }[item.state] ?? "Approve a retry";
  $("#deny span").textContent = { waiting: "Deny", lapsed: "Dismiss", granted: "Revoke" }[group];
  $("#reason").hidden = group !== "waiting" && document.activeElement !== $("#reason");
  $("#allowance").hidden = item.state !== "open" && !$("#allowance").contains(document.activeElement);
  $("#unfold").hidden = $("#allowance").hidden;
  $("#allow-what").replaceChildren(el("span", "", "Approve, and allow ", el("code", "", item.tool), " for"));
}

// On a phone the allowance takes too much room to be always on show.
const unfold = (open) => $("#unfold").setAttribute("aria-expanded", open);

function tick() {
  list.tick();
  if (selected && calls.has(selected.key)) list.showClock(selected, $("#call .clock"), " left");
}

async function act(request, done) {
  const by = $("#by").value.trim();
  if (!by) {
    $("#by").focus();
    return toast("Enter your name first: the ledger records who decided.", true);
  }
  const reply = await ask({ ...request, by });
  toast(reply.ok ? [done, reply.message].filter(Boolean).join(": ") : reply.message, !reply.ok);
  return reply.ok;
}

async function decide(type, details = {}) {
  const call = selected;
  if (!call || call.deciding || !calls.has(call.key)) return;
  if (performance.now() < pausedUntil) return toast("The call on show has just changed. Look, then decide again.", true);
  const group = list.groupOf(call);
  if (group === "granted" && type === "approve") return;
  const request = group === "granted" ? { type: "revoke" } : { type, ...details };
  const done = type === "approve" ? "approved" : { waiting: "denied", lapsed: "dismissed", granted: "revoked" }[group];
  call.deciding = true;
  const ours = await act({ ...request, run: call.run.key, id: call.item.id }, `${call.item.id} ${done}`);
  call.deciding = false;
  if (call !== selected) return;
  if (ours) moveOn(call);
  else if (!calls.has(call.key)) showSettled();
  settleSoon();
}

const deny = () => decide("deny", { reason: $("#reason").value });

function choose(call) {
  pausedUntil = 0;
  select(call);
}

function open(call) {
  choose(call);
  setView("detail");
}

function step(by) {
  const all = list.shown();
  const next = all[Math.max(all.indexOf(selected) + by, 0)] ?? all.at(-1);
  if (next) choose(next);
}

function setView(view) {
  document.body.dataset.view = view;
  const tab = view === "detail" ? "queue" : view;
  for (const node of document.querySelectorAll("nav button")) node.setAttribute("aria-current", node.dataset.view === tab);
}

// On a narrow screen the call may be out of sight: a key first brings it up.
const inSight = (action) => () => ($("#call").offsetParent ? action() : selected && setView("detail"));

const keys = {
  j: () => step(1),
  k: () => step(-1),
  arrowdown: () => step(1),
  arrowup: () => step(-1),
  a: inSight(() => decide("approve")),
  d: inSight(deny),
  r: inSight(() => $("#reason").focus()),
  n: inSight(() => (unfold(true), $("#calls").focus(), $("#calls").select())),
  e: inSight(() => (unfold(true), $("#allow-run").focus())),
  "/": () => (setView("queue"), $("#filter").focus()),
  "?": () => $("#help").showModal(),
};

document.addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || $("#help").open) return;
  if (event.repeat && event.target.closest("#actions button") && key === "enter") return event.preventDefault();
  if (event.target.matches("input")) {
    if (key === "escape" || (key === "enter" && !event.target.form)) event.target.blur();
    return;
  }
  if (key === "escape") return setView("queue");
  if (!Object.hasOwn(keys, key) || (key.startsWith("arrow") && event.target.closest("#call, aside"))) return;
  event.preventDefault();
  if (!event.repeat || !"ad".includes(key)) keys[key]();
});

// The second half of a double click would land on the next call.
$("#actions").addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

const on = (selector, type, action) => $(selector).addEventListener(type, action);
on("#groups", "click", ({ target }) => list.callAt(target) && open(list.callAt(target)));
on("#approve", "click", () => decide("approve"));
on("#allow-run", "click", () => decide("approve", { allow: "run" }));
on("#verdict", "submit", (event) => (event.preventDefault(), deny()));
on("#allowance", "submit", (event) => (event.preventDefault(), decide("approve", { allow: $("#calls").valueAsNumber })));
on("#actions", "focusout", settleSoon);
on("#unfold", "click", () => unfold($("#unfold").ariaExpanded !== "true"));
on("#next", "click", () => step(1));
on("#keys", "click", keys["?"]);
on("#by", "change", () => (localStorage.by = $("#by").value.trim()));
on("nav", "click", ({ target }) => target.closest("button") && setView(target.closest("button").dataset.view));
on("#filter", "input", () => {
  list.applyFilter();
  if (selected?.row.hidden) select(null);
  settle();
});
on("#theme", "click", () => {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = localStorage.theme = dark ? "light" : "dark";
});
window.addEventListener("hashchange", () => location.reload());

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
setView("queue");
setInterval(tick, 500);
connect((message) => {
  handlers[message.type]?.(message);
  settleSoon();
});
