// The History view: it asks its source for what the address says, and draws the answer.
//
// A source is the websocket of `wardn review web`, or the data in a report's own file. It has:
//   run                      the only run that it knows, if so
//   agents, projects, days   the choices for the filters; `searches` says what a search looks in
//   find(query)              the calls that fit, oldest first: `seqs`, `times`, and in `kind` each one's place in `kinds`
//   load(calls), row(call)   fetch the rows of these {run, seq}; give one that has been fetched
//   entry(call), about(run)  one whole call; a run's overview
//   undo(run, scope)         if it can

import { $, button, el, number } from "./dom.js";
import { entryNodes, limitWords } from "./entry.js";
import { asked, cleared, drawFilters, go, isNarrowed, spanOf, watchFilters } from "./filters.js";
import { overviewNodes } from "./overview.js";
import { counted, keyOf, rowNodes } from "./rows.js";
import { STATES, isApproved, stateOf, tally } from "./states.js";
import { drawTimeline } from "./timeline.js";
import { momentOf, projectName } from "./times.js";

const PAGE_ROWS = 100;
const PRINTED_ROWS = 2000;
const PRINT_AHEAD_MS = 400;
const FIRST_SHORTAGES = 3;
const TILES = { all: "calls", ...STATES, approved: "approved" };
const USUAL_TILES = ["all", "read", "ran", "failed", "refused", "approved"];
const NOTHING = { seqs: [], times: [], kind: [], kinds: [] };

let source;
let found = NOTHING;
let listed = []; // places in `found`, in the list's order
let page = 0;
let about = null;
let drawn = {}; // what each part was last asked for, so that a late answer to an earlier question is dropped

const runNow = () => source.run ?? asked().run ?? "";
const callAt = (place) => ({ run: found.kinds[found.kind[place]].run, seq: found.seqs[place] });
const openCall = (call) => go({ call: keyOf(call) }, Boolean(asked().call));
const openSeq = (seq) => openCall({ run: runNow(), seq });

export function startHistory(given) {
  source = given;
  watchFilters(drawHistory);
}

// Notes what a part is now asked for, and says whether that has changed.
function isNew(part, value) {
  const before = drawn[part];
  drawn[part] = JSON.stringify(value ?? "");
  return drawn[part] !== before;
}

// `afresh` asks again for what is already on show.
export async function drawHistory(afresh) {
  if (!$("#history").offsetParent) return;
  if (afresh === true) drawn = {};
  const { text, tool, path, rule, agent, project, show, call } = asked();
  const run = runNow();
  const { since, until } = spanOf(asked(), run);
  const query = { run, text, tool, path, rule, agent, project, since, until: until && until - 0.0005 };
  drawFilters(source, run);
  source.drawn?.();
  if (isNew("run", run)) loadAbout(run);
  if (isNew("call", call)) loadEntry(call);
  const [newQuery, newShow] = [isNew("query", query), isNew("show", show)];
  if (newQuery) {
    const question = drawn.query;
    $("#listing").ariaBusy = true;
    const answer = await source.find(query).catch((error) => ({ ...NOTHING, problems: [error.message] }));
    if (question !== drawn.query) return;
    found = answer;
    for (const kind of found.kinds) Object.assign(kind, { state: stateOf(kind), count: 0 });
    for (const kind of found.kind) found.kinds[kind].count++;
    $("#listing").ariaBusy = false;
  }
  if (newQuery || newShow) drawFound();
  else showChosen();
}

async function loadAbout(run) {
  const question = drawn.run;
  about = null;
  const answer = run ? await source.about(run).catch(() => null) : null; // the search reports a ledger that is at fault
  if (question !== drawn.run) return;
  about = answer;
  drawSummary();
  if (about?.shortages.length && asked().call) loadEntry(asked().call);
}

async function loadEntry(key) {
  const question = drawn.call;
  const [run, seq] = (key ?? "").split(":");
  const close = () => go({}, true);
  let nodes = [];
  if (key) {
    const actions = {
      close,
      open: (other) => openCall({ run, seq: other }),
      showRun: !runNow() && (() => go({ ...cleared(), run, call: key })),
      undo: source.undo && ((scope) => source.undo(run, scope)),
    };
    nodes = await source.entry({ run, seq: Number(seq) }).then(
      (call) => entryNodes(call, about?.shortages ?? [], actions),
      (error) => [el("p", "caution danger", error.message), el("p", "undo", button("Close", close))],
    );
  }
  if (question !== drawn.call) return;
  $("#entry").replaceChildren(...nodes);
  $("#entry").hidden = !key;
  $("#side").scrollTop = 0;
  if (key && getComputedStyle($("#entry")).position === "fixed") $("#entry").focus();
}

function drawFound() {
  const { show } = asked();
  const wanted = found.kinds.map((kind) => !show || kind.state === show || (show === "approved" && isApproved(kind)));
  const oldestFirst = [...found.kind.keys()].filter((place) => wanted[found.kind[place]]);
  listed = runNow() ? oldestFirst : oldestFirst.toReversed();
  drawSummary();
  drawTimeline(found, oldestFirst, !runNow(), (place) => openCall(callAt(place)));
  page = -1;
  showChosen();
  const those = listed;
  setTimeout(() => those === listed && source.load(listed.slice(0, PRINTED_ROWS).map(callAt)).catch(() => {}), PRINT_AHEAD_MS);
}

function drawSummary() {
  const run = runNow();
  const { host, project, started } = about?.run ?? {};
  const name = about && (about.name === "run" ? [host, project && projectName(project)].filter(Boolean).join(" in ") || about.ledger : about.name);
  const undo = run && source.undo && button(asked().agent ? "Undo this agent's calls…" : "Undo this run…", () => source.undo(run, { agent: found.kinds.find((kind) => kind.agent === asked().agent)?.agent }));
  $("#scope h2").replaceChildren(el("span", "", run ? (name ?? `Run ${run}`) : "All runs"), undo || "");
  $("#scope p").replaceChildren(el("span", "", [about?.run && `run ${about.run.key}`, started && momentOf(started), project, about?.spend && `declared spend ${number(about.spend)}`].filter(Boolean).join(" · ")));
  const notes = [...(found.problems ?? []), ...(about?.notes ?? []), found.cut && `Only the newest ${number(found.seqs.length)} calls are shown. Choose a shorter time.`];
  $("#notes").replaceChildren(...notes.filter(Boolean).map((note) => el("p", "caution", note)), ...shortageNodes(about?.shortages ?? []));
  drawTiles(tally(source.run && !found.seqs.length && !isNarrowed() ? (about?.ends ?? []) : found.kinds, () => "").get("") ?? {});
  $("#overview").replaceChildren(...overviewNodes(found.kinds, about, openSeq));
}

function shortageNodes(shortages) {
  const nodes = shortages.map(({ used_up_by: seq, refused, ...limit }) =>
    el("p", "caution danger", seq ? ["Call ", button(`#${seq}`, () => openSeq(seq), "more"), " used up "] : "There was no room in ", `${limitWords(limit)}.`, refused > 0 && ` It then refused ${counted(refused, "call")}.`));
  const rest = nodes.splice(FIRST_SHORTAGES);
  return rest.length ? [...nodes, el("details", "", el("summary", "", `Limits ran out ${counted(rest.length, "more time")}`), rest)] : nodes;
}

function drawTiles(sums) {
  const chosen = asked().show ?? "all";
  const hadFocus = $("#tiles").contains(document.activeElement);
  const names = Object.keys(TILES).filter((name) => sums[name] || USUAL_TILES.includes(name) || name === chosen);
  $("#tiles").replaceChildren(...names.map((name) => {
    const tile = button([el("b", "", number(sums[name] ?? 0)), TILES[name]], () => go({ show: name === "all" || name === chosen ? "" : name }), name);
    tile.ariaPressed = name === chosen;
    return tile;
  }));
  if (hadFocus) $("#tiles [aria-pressed=true]").focus();
}

function chosenPlace() {
  const [run, seq] = (asked().call ?? "").split(":");
  return seq ? listed.findIndex((place) => found.seqs[place] === Number(seq) && callAt(place).run === run) : -1;
}

async function showChosen() {
  const place = chosenPlace();
  const wanted = place < 0 ? Math.max(page, 0) : Math.floor(place / PAGE_ROWS);
  if (wanted !== page) await drawPage(wanted);
  const inList = $("#rows").contains(document.activeElement);
  for (const row of $("#rows").querySelectorAll(".row")) {
    const isChosen = (row.ariaCurrent = row.dataset.key === asked().call);
    if (isChosen) row.scrollIntoView({ block: "nearest" });
    if (isChosen && inList) row.focus();
  }
}

async function drawPage(wanted) {
  const [those, calls] = [listed, listed.slice(wanted * PAGE_ROWS, (wanted + 1) * PAGE_ROWS).map(callAt)];
  page = wanted;
  const problem = await source.load(calls).then(() => "", (error) => error.message);
  if (those !== listed || wanted !== page) return;
  drawRows(calls, page * PAGE_ROWS, problem);
  $("#page-back").hidden = $("#page-on").hidden = listed.length <= PAGE_ROWS;
  $("#page-back").disabled = page === 0;
  $("#page-on").disabled = (page + 1) * PAGE_ROWS >= listed.length;
}

function drawRows(calls, start, problem = "") {
  const rows = calls.map(source.row).filter(Boolean);
  const hadFocus = $("#rows").contains(document.activeElement);
  const empty = el("li", "none", problem || (isNarrowed() ? "No call fits. Clear a filter to see more." : "No calls to show."));
  $("#rows").replaceChildren(...(rows.length ? rowNodes(rows, runNow(), openCall) : [empty]));
  if (hadFocus) $("#rows .row")?.focus({ preventScroll: true });
  const part = rows.length < listed.length ? `${number(start + 1)}–${number(start + rows.length)} of ` : "";
  $("#count").textContent = listed.length ? `${part}${counted(listed.length, "call")}${runNow() ? "" : ", newest first"}` : "";
}

$("#page-back").addEventListener("click", () => drawPage(page - 1));
$("#page-on").addEventListener("click", () => drawPage(page + 1));

document.addEventListener("keydown", (event) => {
  if (!$("#history").offsetParent || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog")) return;
  const by = { j: 1, k: -1, ...(event.target.closest("#side") ? {} : { ArrowDown: 1, ArrowUp: -1 }) }[event.key];
  if (by) {
    const place = listed[chosenPlace() < 0 ? page * PAGE_ROWS : chosenPlace() + by];
    if (place !== undefined) openCall(callAt(place));
  } else if (event.key === "/") $("#filters [name=text]").focus();
  else if (event.key === "Escape" && asked().call) go({}, true);
  else return;
  event.preventDefault();
});

// Paper has no next page to click, and printing cannot wait for rows, so those were fetched ahead.
window.addEventListener("beforeprint", () => {
  if (!$("#history").offsetParent) return;
  const all = listed.slice(0, source.run ? 10 * PRINTED_ROWS : PRINTED_ROWS).map(callAt);
  const missing = all.findIndex((call) => !source.row(call));
  const printed = missing < 0 ? all : all.slice(0, missing);
  drawRows(printed, 0);
  if (printed.length < listed.length) $("#rows").append(el("li", "none", `${counted(listed.length - printed.length, "more call")} are not printed. Narrow the search to print them.`));
});
window.addEventListener("afterprint", () => $("#history").offsetParent && drawPage(Math.max(page, 0)).then(showChosen));
