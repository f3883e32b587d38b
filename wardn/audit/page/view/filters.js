// What is asked for. It lives in the address alone, so Back, a reload and a copied link all show the same calls.

import { $, el, plain } from "./dom.js";
import { localText, midnight, projectName, shortDayOf } from "./times.js";

const TYPING_MS = 200;
const TYPED = ["text", "tool", "path", "rule"];
const NARROWING = [...TYPED, "agent", "project", "days", "since", "until", "show"];
const HOURS = [...Array(24).keys()];
const SPANS = { 7: "Last 7 days", 30: "Last 30 days", all: "Any time" };

const form = $("#filters");
const field = (name) => form.elements[name];
let onChange = () => {};
let typing;

export const asked = () => Object.fromEntries(new URLSearchParams(location.search));

export const isNarrowed = () => NARROWING.some((name) => asked()[name]);

// An empty value takes a key away. Each step is one for Back, unless it `replaces` the last.
export function go(changes, replaces = false) {
  const kept = Object.entries({ ...asked(), call: "", ...changes }).filter(([name, value]) => value || name === "history");
  history[replaces ? "replaceState" : "pushState"](null, "", `${location.pathname}?${new URLSearchParams(kept)}`);
  onChange();
}

export const cleared = () => Object.fromEntries(NARROWING.map((name) => [name, ""]));

export const goToSpan = (since, until) => go({ days: "", since, until });

// A run is shown whole, and all runs for the last week, unless a time is asked for. `until` is not included.
export function spanOf({ days, since, until }, ofRun) {
  if (since || until) return { since: Number(since) || undefined, until: Number(until) || undefined };
  days ||= ofRun ? "all" : "7";
  return { days, since: days in SPANS && days !== "all" ? midnight(Date.now() / 1000, 1 - days) : undefined };
}

export function watchFilters(listener) {
  onChange = listener;
  window.addEventListener("popstate", listener);
  window.addEventListener("pageshow", ({ persisted }) => persisted && listener());
}

export function drawFilters(source, ofRun) {
  const now = asked();
  const { days, since, until } = spanOf(now, ofRun);
  const day = since && until && until <= midnight(since, 1) ? midnight(since) : 0;
  const hour = HOURS.find((n) => day && midnight(day, 0, n) === since && midnight(day, 0, n + 1) === until);
  const isWholeDay = day === since && until === midnight(day, 1);
  const dates = [...new Set([...source.days, day])].filter(Boolean).sort((a, b) => b - a);
  fill("days", [...Object.entries(SPANS), ...dates.map((date) => [date, shortDayOf(date)]), ...(days || day ? [] : [["", "Chosen times"]])], days ?? (day || ""));
  const hours = HOURS.map((n) => [n, `${twoDigits(n)}:00–${twoDigits(n + 1)}:00`]);
  fill("hour", [["day", "All day"], ...hours, ...(hour !== undefined || isWholeDay ? [] : [["", "Chosen times"]])], hour ?? (isWholeDay ? "day" : ""));
  fill("agent", [["", "Any agent"], ...withChosen(source.agents, now.agent).map((name) => [name, name])], now.agent ?? "");
  fill("project", [["", "Any project"], ...withChosen(source.projects, now.project).map((path) => [path, projectName(path, source.projects)])], now.project ?? "");
  field("days").hidden = !source.days.length;
  field("hour").hidden = !day;
  field("agent").hidden = source.agents.length < 2 && !now.agent;
  field("project").hidden = ofRun || (source.projects.length < 2 && !now.project);
  field("text").placeholder = source.searches;
  for (const name of TYPED) if (!typing) field(name).value = now[name] ?? "";
  for (const name of ["since", "until"]) {
    if (document.activeElement !== field(name)) field(name).value = Number(now[name]) ? localText(Number(now[name])) : "";
  }
  if (now.tool || now.path || now.rule) unfold(true);
  $("#clear-filters").hidden = !isNarrowed();
}

const twoDigits = (value) => String(value).padStart(2, "0");
const withChosen = (values, chosen) => (chosen && !values.includes(chosen) ? [...values, chosen] : values);

function fill(name, options, value) {
  field(name).replaceChildren(...options.map(([value, label]) => Object.assign(el("option", "", plain(label)), { value })));
  field(name).value = value;
}

function unfold(open) {
  $("#more-filters").ariaExpanded = open;
  $("#further-filters").hidden = !open;
}

function chosen({ name, value }) {
  const day = Number(field("days").value);
  if (name === "since" || name === "until") go({ days: "", [name]: value && new Date(value).getTime() / 1000 });
  else if (name === "days" && value in SPANS) go({ days: value, since: "", until: "" });
  else if (name === "days" || value === "day") goToSpan(day, midnight(day, 1));
  else if (name === "hour") goToSpan(midnight(day, 0, Number(value)), midnight(day, 0, Number(value) + 1));
  else go({ [name]: value });
}

form.addEventListener("input", ({ target }) => {
  if (!TYPED.includes(target.name)) return chosen(target);
  clearTimeout(typing);
  typing = setTimeout(() => {
    typing = null;
    go(Object.fromEntries(TYPED.map((name) => [name, field(name).value])), Boolean(asked()[target.name]));
  }, TYPING_MS);
});
form.addEventListener("submit", (event) => event.preventDefault());
$("#more-filters").addEventListener("click", () => unfold($("#further-filters").hidden));
$("#clear-filters").addEventListener("click", () => go(cleared()));
