// The call on show, and the one rule for deciding it:
//
//   A key or click decides only a call that has been in sight, unchanged, for LOOK_MS.
//
// Only the reviewer's own act puts another call in its place. If the call ends or changes in any other way, it stays
// with a notice, and nothing can be decided until the reviewer moves on or accepts it as it is now.

import { describe } from "./detail.js";
import { $ } from "./dom.js";
import { ask } from "./link.js";
import * as list from "./list.js";
import { calls, connection, groupOf, idleSoon, runs, when } from "./state.js";
import { setView } from "./views.js";

export const LOOK_MS = 500;
const NOTICE_MS = 3000;
const REREAD_MS = 2000;

// Null, or:
//   call             the call, which may have left `calls`
//   whole, preview   what `show` added; `problem` says why it could not
//   loaded           whether all that there is to see has come
//   drawn, accepted  the version that is on the screen, and the one that the reviewer chose to look at
//   since            when it last came into sight or changed
//   deciding         whether our own decision is on its way
export let shown = null;

const isAttended = () => !document.hidden && document.hasFocus();
const isTyping = () => document.activeElement.matches("#actions input");
const versionOf = ({ call: { item }, previewText }) => JSON.stringify([item.state, item.notes, item.undoable, item.tainted, item.agreed]) + previewText;

// What has happened to the call behind the reviewer's back, or "".
export function notice() {
  const { call, ending, drawn, accepted, acceptedState, deciding } = shown;
  if (deciding) return "";
  if (connection !== "live") return "The connection is lost.";
  if (!runs.has(call.run.key)) return `${call.run.about.name} is out of reach or has ended.`;
  if (!calls.has(call.key)) return ending || `${call.item.id} was settled elsewhere.`;
  if (drawn === accepted) return "";
  return (call.item.state !== acceptedState && ending) || `${call.item.id} has changed since you opened it.`;
}

// Why an input that began at this time cannot decide the call, or "".
export function obstacle(began = performance.now()) {
  if (notice()) return `Nothing was decided. ${notice()}`;
  if (shown.deciding || document.hidden || began - shown.since < LOOK_MS) return "Nothing was decided: this call has only just come up.";
  return "";
}

export function restartLook() {
  if (!shown) return;
  shown.since = performance.now();
  idleSoon();
  setTimeout(idleSoon, LOOK_MS + 1);
}

// The reviewer chose this call, or accepts it as it is now.
export function choose(call) {
  if (call?.key !== shown?.call.key) replace(call);
  if (!shown || shown.accepted === shown.drawn) return;
  Object.assign(shown, { accepted: shown.drawn, acceptedState: call.item.state });
  restartLook();
}

export function open(call) {
  choose(call);
  setView("detail");
}

export function step(by) {
  const all = list.listed();
  const place = all.indexOf(shown?.call);
  const next = place < 0 || (by > 0 && notice()) ? nextWaiting() : null;
  choose(next ?? all[Math.max(place + by, 0)] ?? all.at(-1) ?? null);
}

export function nextWaiting() {
  const others = list.listed("waiting").filter((other) => other.key !== shown?.call.key);
  return others.find((other) => !shown || list.rank(other) >= list.rank(shown.call)) ?? others.at(-1) ?? null;
}

function replace(call) {
  const focused = document.activeElement;
  if (shown) list.mark(shown.call, false);
  shown = call && { call, previewText: "", loaded: !call.item.cut && !hasPreview(call), nextRead: 0 };
  $("#reason").value = "";
  $("#unfold").ariaExpanded = false;
  $("#empty").hidden = Boolean(call);
  $("#call").hidden = $("#actions").hidden = !call;
  idleSoon();
  if (!call) return document.body.dataset.view === "detail" && setView("queue");
  list.mark(call, true);
  // Left on a button, the focus would let Space or Enter decide this call too.
  if (focused.closest("#actions")) $("#call").focus({ preventScroll: true });
  if (focused.closest("#groups")) call.row.firstChild.focus({ preventScroll: true });
  call.row.scrollIntoView({ block: "nearest" });
  draw();
  $("#call").scrollTop = 0;
  if (!shown.loaded) reread();
}

const hasPreview = ({ item }) => item.preview && item.state === "open";

function draw() {
  if (!hasPreview(shown.call)) Object.assign(shown, { preview: null, previewText: "" });
  const version = versionOf(shown);
  if (version !== shown.drawn) restartLook();
  shown.drawn = version;
  $("#call").replaceChildren(...describe(shown));
  tick();
}

// Fetch what a list leaves out: long arguments, and the diff against what is there now.
export async function reread() {
  const view = shown;
  if (!view || view.reading || !calls.has(view.call.key) || (view.loaded && !hasPreview(view.call))) return;
  const began = performance.now();
  view.reading = true;
  const reply = await ask({ type: "show", run: view.call.run.key, id: view.call.item.id, by: $("#by").value });
  view.reading = false;
  view.nextRead = performance.now() + Math.max(REREAD_MS, 10 * (performance.now() - began));
  const previewText = reply.preview ? JSON.stringify(reply.preview) : "";
  if (view !== shown || (view.loaded && (!reply.ok || previewText === view.previewText))) return;
  const completesFirstLook = !view.loaded && view.acceptedState === view.call.item.state;
  if (!reply.ok) view.problem = reply.message;
  else Object.assign(view, { whole: { args: reply.item.args, notes: reply.item.notes, cut: false }, preview: reply.preview, previewText, loaded: true });
  draw();
  restartLook();
  if (completesFirstLook) view.accepted = view.drawn;
}

function tick() {
  if (shown && calls.has(shown.call.key)) list.showClock(shown.call, $("#call .clock"), " left");
}

// A call that has ended gives way to "All clear" once its notice has been seen. It never gives way to another call.
function clearIfSeen() {
  const seen = isAttended() && !isTyping() && performance.now() - shown.since > NOTICE_MS;
  if (seen && !shown.deciding && !calls.has(shown.call.key) && !nextWaiting()) choose(null);
}

when("call", (call) => {
  if (call.key !== shown?.call.key) return;
  if (call !== shown.call) restartLook(); // it is back after a lost connection
  shown.call = call;
  list.mark(call, true);
  draw();
});
when("call-gone", (call) => call === shown?.call && restartLook());
when("feed", (entry, run) => {
  if (shown?.call.key === `${run.key}/${entry.id}`) shown.ending = `${entry.id}: ${entry.outcome}${entry.by && ` by ${entry.by}`}.`;
});
when("idle", () => !shown && choose(nextWaiting()));

$("#groups").addEventListener("click", ({ target }) => list.callAt(target) && open(list.callAt(target)));
$("#filter").addEventListener("input", () => {
  list.applyFilter();
  if (shown?.call.row.hidden) choose(null);
  idleSoon();
});
new IntersectionObserver(restartLook).observe($("#call"));
document.addEventListener("visibilitychange", restartLook);
window.addEventListener("focus", () => (shown && notice() ? restartLook() : reread()));
$("#help").addEventListener("close", restartLook);
setInterval(() => {
  tick();
  if (shown && !document.hidden && performance.now() > shown.nextRead) reread();
  if (shown) clearIfSeen();
}, 500);
