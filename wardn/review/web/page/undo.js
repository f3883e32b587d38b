// Undo: first a preview, and then only what it showed. The server keeps the preview, and the page confirms it by name.

import { $, el, more, number, shortened } from "./dom.js";
import { askHistory } from "./link.js";
import { counted } from "./rows.js";
import { LOOK_MS } from "./shown.js";

const FIRST_LINES = 200;
const WORDS = { // before, and afterwards
  restored: ["restore", "restored"],
  removed: ["remove", "removed"],
  undone: ["undo", "undone"],
  stays: ["stays", "stays"],
  remains: ["stays", "stays"],
  nothing: ["no effect", "no effect"],
  earlier: ["undone earlier", "undone earlier"],
};
const ACTS = ["restored", "removed", "undone"];

const dialog = $("#undo");
const confirm = $("#undo .stop");
let turn = 0;

export async function offerUndo(undo, whenDone) {
  const mine = ++turn;
  const what = undo.last ? `call #${undo.first}` : undo.first ? `call #${undo.first} and all after it` : undo.agent ? `the calls of ${undo.agent}` : "this run";
  say(`Undo ${what}`, el("p", "quiet", "Looking at what is there now. Nothing is changed yet."));
  dialog.showModal();
  const plan = await askHistory("preview", { undo: { ...undo, by: $("#by").value } }).catch(asPlan);
  if (mine !== turn) return;
  const count = show(`Undo ${what}?`, plan, 0);
  confirm.hidden = !count;
  confirm.textContent = `Undo ${counted(count, "change")}`;
  confirm.disabled = true; // a double click on the button that opened this must not reach it
  setTimeout(() => (confirm.disabled = false), LOOK_MS);
  confirm.onclick = async () => {
    say("Undoing…");
    const done = await askHistory("confirm", { preview: plan.ticket, by: $("#by").value }).catch(asPlan);
    if (mine === turn) show(`Undid ${counted(acts(done), "change")}`, done, 1);
    whenDone();
  };
}

const asPlan = (error) => ({ files: [], calls: [], problems: [error.message] });
const acts = ({ files, calls }) => [...files, ...calls].filter(({ status }) => ACTS.includes(status)).length;

function say(title, ...nodes) {
  $("#undo h2").replaceChildren(el("span", "", title));
  $("#undo article").replaceChildren(...nodes.filter(Boolean));
  confirm.hidden = true;
}

function show(title, plan, tense) {
  const lines = [...plan.files, ...plan.calls];
  const line = (entry) =>
    el("li", ACTS.includes(entry.status) ? "good" : "warn",
      el("b", "", WORDS[entry.status][tense]),
      el("span", "",
        el("code", "", entry.path ?? `#${entry.seq} ${callWords(entry)}`),
        (entry.steps ?? []).map((step) => el("code", "quiet", `with ${callWords(step)}`)),
        entry.why && el("span", "quiet", entry.why),
        entry.during && el("span", "quiet", "It changed while the call ran, which did not name it.")));
  const list = el("ul", "", lines.slice(0, FIRST_LINES).map(line));
  const rest = lines.length > FIRST_LINES && more(`Show all ${number(lines.length)}`, () => lines.slice(FIRST_LINES).forEach((entry) => list.append(line(entry))));
  const redo = tense && acts({ ...plan, calls: [] }) > 0 && el("p", "quiet", "“wardn revert --redo”, in the project, takes this back.");
  say(title, ...plan.problems.map((problem) => el("p", "caution", problem)), !lines.length && !plan.problems.length && el("p", "quiet", "There is nothing to undo."), list, rest, redo);
  return acts(plan);
}

const callWords = ({ tool, args }) => [tool, ...Object.entries(args).map(([name, value]) => `${name}=${shortened(JSON.stringify(value))}`)].join(" ");
