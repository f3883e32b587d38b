// What the page says of itself: the connection, problems, the count that waits, and the theme.

import { $, setText } from "./dom.js";
import * as list from "./list.js";
import { STORE, connection, problems, runs, unreachable, when } from "./state.js";

const LINK_WORDS = { live: "Live", partial: "Out of reach", reconnecting: "Reconnecting", locked: "Locked", connecting: "Connecting" };

function emptyWords(state, live, waiting) {
  if (state === "locked") return ["This page needs its link", "Open the link that “wardn review web” printed."];
  if (connection !== "live") return ["Not connected", "Trying again. Is “wardn review web” still running?"];
  if (waiting) return ["No call matches", "Change the filter to see what waits."];
  if (state === "partial") return ["A run is out of reach", "It may have calls that wait. Trying again."];
  if (!live) return ["No live runs", "When an agent starts behind wardn, it appears here."];
  return ["All clear", "A call that needs you appears here at once."];
}

when("idle", () => {
  const waiting = list.count();
  const live = runs.size - runs.has(STORE);
  const state = connection === "live" && unreachable.size ? "partial" : connection;
  document.title = `${waiting ? `(${waiting}) ` : ""}wardn review`;
  document.body.dataset.connection = state;
  for (const count of ["#tab-count", "#pages .count"]) setText($(count), `${waiting}`);
  setText($("#runs .count"), `${live}`);
  setText($("#link"), LINK_WORDS[state]);
  setText($("#problems"), [...problems.values()].join("\n"));
  const [title, advice] = emptyWords(state, live, waiting);
  setText($("#empty h2"), title);
  setText($("#empty p"), advice);
  setText($("#waiting .quiet"), advice);
});

const root = document.documentElement.dataset;
if (localStorage.theme) root.theme = localStorage.theme;
$("#theme").addEventListener("click", () => {
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = localStorage.theme = dark ? "light" : "dark";
});
