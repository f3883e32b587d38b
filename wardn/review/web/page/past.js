// The History tab: this machine's runs by day and project, and the view's source, which is the websocket.

import { $, button, el, number, plain } from "./dom.js";
import { asked, cleared, go, goToSpan } from "./filters.js";
import { drawHistory, startHistory } from "./history.js";
import { askHistory } from "./link.js";
import { counted, keyOf } from "./rows.js";
import { connection, when } from "./state.js";
import { dayOf, midnight, minuteOf, projectName } from "./times.js";
import { offerUndo } from "./undo.js";
import { onView } from "./views.js";

const FIRST_RUNS = 200;
const DAYS_OFFERED = 14;

const rows = new Map();
const attempts = new Map(); // of each live run, when the list was last fetched
let runs = [];
let runsShown = FIRST_RUNS;

const source = {
  agents: [],
  projects: [],
  days: [],
  searches: "Search calls",
  find(query) {
    rows.clear();
    $("#fresh").hidden = true;
    return askHistory("find", query);
  },
  async load(calls) {
    const missing = Object.entries(Object.groupBy(calls.filter((call) => !rows.has(keyOf(call))), (call) => call.run));
    const seqs = Object.fromEntries(missing.map(([run, those]) => [run, those.map((call) => call.seq)]));
    for (const row of missing.length ? await askHistory("rows", { seqs }) : []) rows.set(keyOf(row), row);
  },
  row: (call) => rows.get(keyOf(call)),
  entry: (call) => askHistory("call", call),
  about: (run) => askHistory("about", { run }),
  undo: (run, scope) => offerUndo({ run, ...scope }, refresh),
  drawn: markRun,
};

async function refresh() {
  if (document.body.dataset.view !== "history" || connection !== "live") return;
  const today = midnight(Date.now() / 1000);
  source.days = Array.from({ length: DAYS_OFFERED }, (_, back) => midnight(today, -back));
  await drawHistory(true);
  const known = await askHistory("runs").catch(() => null);
  if (!known) return;
  runs = known.runs;
  source.agents = [...new Set([...known.agents, ...runs.map((run) => run.host)])].filter(Boolean).sort();
  source.projects = [...new Set(runs.map((run) => run.project))].filter(Boolean).sort();
  drawRuns();
  drawHistory();
}

function drawRuns() {
  const days = Map.groupBy(runs.slice(0, runsShown), (run) => midnight(run.started));
  const nodes = [...days].flatMap(([day, ofDay]) => [
    el("h2", "", button(dayOf(day), () => (go({ run: "" }, true), goToSpan(day, midnight(day, 1))))),
    ...[...Map.groupBy(ofDay, (run) => run.project)].flatMap(([project, those]) => [
      project && el("h3", "", Object.assign(button(projectName(project, source.projects), () => go({ run: "", project })), { title: plain(project) })),
      ...those.map(runNode),
    ]),
  ]);
  const older = runs.length > runsShown && button(`Show older runs (${number(runs.length - runsShown)})`, () => ((runsShown *= 2), drawRuns()), "more");
  const all = choice(el("strong", "", "All runs"), "");
  const unfold = button(counted(runs.length, "run"), () => $("#past-runs").classList.toggle("unfolded"), "unfold");
  $("#past-runs").replaceChildren(unfold, el("div", "", all, nodes, older, !runs.length && el("p", "quiet", "No run is on record on this machine.")));
  markRun();
}

function runNode({ key, host, door, started, state, calls, refusals, files }) {
  const totals = [counted(calls, "call"), refusals && `${number(refusals)} refused`, files && counted(files, "file")];
  return choice([
    el("span", "top", el("strong", "", host || door, host && door === "proxy" && " (proxy)"), state !== "ended" && el("span", `phase ${state}`, state), el("time", "clock", minuteOf(started))),
    el("span", "origin", totals.filter(Boolean).join(" · ")),
  ], key);
}

function choice(label, run) {
  const node = button(label, () => ($("#past-runs").classList.remove("unfolded"), go({ ...cleared(), run })), "past-run");
  node.dataset.run = run;
  return node;
}

function markRun() {
  for (const node of document.querySelectorAll(".past-run")) node.ariaCurrent = node.dataset.run === (asked().run ?? "");
}

// The list does not move under the reader. It only says that there is more.
when("run", ({ key, status }) => {
  if (status.attempts && attempts.get(key) !== status.attempts) $("#fresh").hidden = false;
  attempts.set(key, status.attempts);
});
when("welcome", refresh);
onView("history", refresh);
$("#fresh").addEventListener("click", refresh);
$("#past-runs").hidden = false;
startHistory(source);
