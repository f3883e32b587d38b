// Which part of the page a narrow screen shows. Any view but the list is one step in the browser's history, so Back
// returns to the list.

import { $ } from "./dom.js";

const HOME = "queue";

let goingBack = false;

export function setView(view) {
  show(view);
  if (!goingBack) record(view);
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
  document.body.dataset.view = view;
  const tab = view === "detail" ? HOME : view;
  for (const node of document.querySelectorAll("nav button")) node.ariaCurrent = node.dataset.view === tab;
}

window.addEventListener("popstate", ({ state }) => {
  if (!goingBack) return show(state?.view ?? HOME);
  goingBack = false;
  record(document.body.dataset.view); // it may have changed meanwhile
});
$("nav").addEventListener("click", ({ target }) => target.closest("button") && setView(target.closest("button").dataset.view));
show(history.state?.view ?? HOME);
