// The list of calls. Each keeps its own row, so one change costs the same among a thousand.

import { $, duration, el, setText, shortened } from "./dom.js";
import { groupOf, when } from "./state.js";

const URGENT_S = 30;

const calls = new WeakMap();
const inView = new Set();
const watcher = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) {
    if (isIntersecting) inView.add(target);
    else inView.delete(target);
  }
  tick();
});

// Oldest first, but holds before escalations, which have no deadline.
export const rank = ({ item }) => item.opened + (item.state === "escalated" ? 1e10 : 0);
export const callAt = (node) => calls.get(node?.closest("li"));

when("call", place);
when("call-gone", drop);
setInterval(tick, 500);

function place(call) {
  const { item } = call;
  const focused = call.row?.contains(document.activeElement);
  drop(call);
  const origin = [item.id, item.agent, item.job || call.run.about.name].filter(Boolean).join(" · ");
  const face = el("button", "",
    el("span", "top", el("strong", "", item.tool), item.twins && el("span", "effect twin", `twins ${item.twins}`), el("span", "clock")),
    el("span", "target", shortened(item.summary) || "no arguments"),
    el("span", "top", el("span", "origin", origin), el("span", `effect ${item.effect}`, item.effect)));
  Object.assign(face, { tabIndex: -1, title: item.summary });
  call.row = el("li", "", face);
  call.words = `${item.server} ${item.tool} ${item.effect} ${item.rule} ${item.summary} ${origin}`.toLowerCase();
  call.row.hidden = !matches(call);
  calls.set(call.row, call);
  const list = $(`#${groupOf(call)} ul`);
  let before = list.lastElementChild;
  while (before && rank(calls.get(before)) > rank(call)) before = before.previousElementSibling;
  list.insertBefore(call.row, before ? before.nextElementSibling : list.firstElementChild);
  watcher.observe(call.row);
  showClock(call, face.querySelector(".clock"));
  if (focused) face.focus();
}

function drop({ row }) {
  if (!row) return;
  watcher.unobserve(row);
  inView.delete(row);
  row.remove();
}

export function mark(call, selected) {
  const face = call.row.firstChild;
  face.setAttribute("aria-current", selected);
  face.tabIndex = selected ? 0 : -1;
}

export const listed = (group = "groups") => Array.from(document.querySelectorAll(`#${group} li:not([hidden])`), callAt);

export function applyFilter() {
  for (const row of document.querySelectorAll("#groups li")) row.hidden = !matches(calls.get(row));
}

function matches(call) {
  return $("#filter").value.toLowerCase().split(" ").every((word) => call.words.includes(word));
}

// Bring the groups' headings up to date, and return how many calls wait.
export function count() {
  for (const group of document.querySelectorAll("#groups > section")) {
    const all = group.querySelector("ul").childElementCount;
    const visible = $("#filter").value ? listed(group.id).length : all;
    group.querySelector(".count").textContent = visible === all ? all : `${visible} of ${all}`;
    if (group.id !== "waiting") group.hidden = !all;
    else group.querySelector(".quiet").hidden = all > 0;
  }
  return $("#waiting ul").childElementCount;
}

function tick() {
  for (const row of inView) showClock(calls.get(row), row.querySelector(".clock"));
}

export function showClock({ item, run }, node, suffix = "") {
  const left = item.expires - run.skew - Date.now() / 1000;
  const fixed = { escalated: "escalated", timeout: "timed out", cancelled: "cancelled", retry: "one retry", granted: "granted" };
  setText(node, fixed[item.state] ?? duration(left) + suffix);
  node.classList.toggle("urgent", item.state === "open" && left < URGENT_S);
}
