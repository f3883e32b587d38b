// Which part of the page a narrow screen shows. Any view but the list is one step in the browser's history, so Back
// returns to the list. History fills any screen, and is on show whenever the address has a query.

import { $ } from "./dom.js";

const HOME = "queue";

const entered = {};
let goingBack = false;

export const onView = (view, listener) => (entered[view] = listener);

export function setView(view) {
  if ((view === "history") !== Boolean(location.search)) history.pushState(null, "", view === "history" ? "/?history" : "/");
  show(view);
  if (!goingBack && view !== "history") record(view);
}

function record(view) {
  if (!history.state) {
    if (view !== HOME && hidesTheList()) history.pushState({ view }, "");
  } else if (view !== HOME) history.replaceState({ view }, "");
  else {
    goingBack = true;
    history.back();
  }
}

const hidesTheList = () => !$("#queue").offsetParent;

function show(view) {
  const isNew = document.body.dataset.view !== view;
  document.body.dataset.view = view;
  const tab = view === "detail" ? HOME : view;
  for (const node of document.querySelectorAll("nav button")) node.ariaCurrent = node.dataset.view === tab;
  for (const node of $("#pages").children) node.ariaCurrent = (node.dataset.view === "history") === (view === "history");
  if (isNew) entered[view]?.();
}

const viewNow = () => (location.search ? "history" : (history.state?.view ?? HOME));

window.addEventListener("popstate", () => {
  if (!goingBack) return show(viewNow());
  goingBack = false;
  record(document.body.dataset.view); // it may have changed meanwhile
});
for (const node of document.querySelectorAll("button[data-view]")) node.addEventListener("click", () => setView(node.dataset.view));
show(viewNow());
