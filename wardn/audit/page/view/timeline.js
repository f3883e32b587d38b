// The calls as columns, stacked by what became of them: one run's in order, and those of all runs by the clock.

import { $, button, el, number } from "./dom.js";
import { goToSpan } from "./filters.js";
import { STATES } from "./states.js";
import { midnight, momentOf } from "./times.js";

const DAY = 86400;
const UNITS = [1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, DAY, 7 * DAY, 30 * DAY, 365 * DAY];
const COLUMN_PIXELS = 9;
const LEAST_SHARE = 0.08; // of the height: one refusal among a thousand reads must still show

const bar = $("#timeline > div");

// `calls` has the places in `found` that are listed, oldest first. `open` takes one of them.
export function drawTimeline(found, calls, byClock, open) {
  $("#timeline").hidden = !calls.length;
  if (!calls.length) return;
  const most = Math.max(Math.floor(bar.clientWidth / COLUMN_PIXELS), 24);
  const columns = byClock ? clockColumns(found, calls, most) : orderColumns(calls, most);
  const busiest = Math.max(...columns.map((column) => column.calls.length));
  bar.classList.toggle("level", busiest === 1);
  bar.replaceChildren(...columns.map((column) => columnNode(found, column, busiest, open)));
  bar.querySelector("button").tabIndex = 0;
  const label = (place) => (found.times[place] ? momentOf(found.times[place]) : `call ${number(found.seqs[place])}`);
  const ends = byClock ? [columns[0].since, columns.at(-1).until].map(momentOf) : [calls[0], calls.at(-1)].map(label);
  $("#timeline .axis").replaceChildren(...ends.map((text) => el("span", "", text)));
}

function orderColumns(calls, most) {
  const size = Math.ceil(calls.length / most);
  return Array.from({ length: Math.ceil(calls.length / size) }, (_, n) => ({ calls: calls.slice(n * size, (n + 1) * size) }));
}

function clockColumns({ times }, calls, most) {
  const [first, last] = [times[calls[0]], times[calls.at(-1)]];
  const unit = UNITS.find((each) => (last - first) / each < most - 1) ?? UNITS.at(-1);
  const after = (time) => (unit >= DAY ? midnight(time, unit / DAY) : time + unit);
  const start = midnight(first) + (unit >= DAY ? 0 : Math.floor((first - midnight(first)) / unit) * unit);
  const columns = [{ since: start, until: after(start), calls: [] }];
  for (const place of calls) {
    while (times[place] >= columns.at(-1).until) columns.push({ since: columns.at(-1).until, until: after(columns.at(-1).until), calls: [] });
    columns.at(-1).calls.push(place);
  }
  return columns.map((column) => ({ ...column, narrows: unit > 1 && column.calls.length > 1 && column.calls.length < calls.length }));
}

// A column of many calls narrows the time to its own. Any other opens its most notable call.
function columnNode(found, { calls, since, until, narrows }, busiest, open) {
  if (!calls.length) return el("span");
  const groups = Map.groupBy(calls, (place) => found.kinds[found.kind[place]].state);
  const states = Object.keys(STATES).filter((state) => groups.has(state));
  const node = button("", () => (narrows ? goToSpan(since, until) : open(groups.get(states.at(-1))[0])));
  for (const state of states) {
    node.append(el("i", state));
    node.lastChild.style.height = `${100 * Math.max(groups.get(state).length / busiest, LEAST_SHARE)}%`;
  }
  const where = since ? momentOf(since) : `${calls.length > 1 ? "From call" : "Call"} ${number(found.seqs[calls[0]])}`;
  node.title = node.ariaLabel = `${where}: ${states.map((state) => `${number(groups.get(state).length)} ${STATES[state]}`).join(", ")}`;
  node.tabIndex = -1;
  return node;
}

bar.addEventListener("keydown", (event) => {
  const columns = [...bar.querySelectorAll("button")];
  const place = columns.indexOf(event.target);
  const next = columns[{ ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: columns.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
});
