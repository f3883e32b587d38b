// The keyboard. Text that is typed outside a field must not act as commands, so a letter that means nothing here turns
// the letter keys off until Esc, an arrow or a click.

import { accept, approve, deny } from "./actions.js";
import { $, toast } from "./dom.js";
import { LOOK_MS, shown, step } from "./shown.js";
import { setView } from "./views.js";

const NEXT_LETTER_MS = 400;

let lettersOff = false;
let wasWriting = false; // Enter has just sent a reason, and may have been meant as a line break
let waitingKey = 0;
let focusedAt = -Infinity;

// On a narrow screen the call may be out of sight, and a key first brings it up.
function bringUp() {
  if (shown && !$("#call").offsetParent) setView("detail");
}

// A window that has only just got the focus may have been covered until then.
const deciding = (decide) => (event) => {
  if (event.repeat || !shown) return;
  if (!$("#call").offsetParent) return bringUp();
  const began = performance.now() - focusedAt < LOOK_MS ? -Infinity : performance.now();
  if (!wasWriting) return decide(began);
  waitingKey = setTimeout(() => ((waitingKey = 0), (wasWriting = false), decide(began)), NEXT_LETTER_MS);
};

// What is typed next is meant for this field. If there is no such field, it must go nowhere.
const goTo = (selector, unfold = false) => () => {
  bringUp();
  if (unfold) $("#unfold").ariaExpanded = true;
  if (shown && !shown.deciding) $(selector).focus();
  if (document.activeElement !== $(selector)) return turnLettersOff();
  if (unfold) $(selector).select?.();
};

const letters = {
  j: () => step(1),
  k: () => step(-1),
  a: deciding(approve),
  d: deciding(deny),
  r: goTo("#reason"),
  n: goTo("#calls", true),
  e: goTo("#allow-run", true),
  "/": () => (setView("queue"), $("#filter").focus()),
  "?": () => $("#help").showModal(),
};

function turnLettersOff() {
  lettersOff = true;
  if (document.activeElement.matches("button")) document.activeElement.blur(); // a typed space would press it
  toast("Keys are off, because you seem to be typing. Press Esc to turn them on.", true);
}

function inField(event, key) {
  const field = event.target;
  wasWriting = key === "enter" && field === $("#reason");
  if (key === "escape" && field === $("#filter")) {
    field.value = "";
    field.dispatchEvent(new Event("input"));
  }
  if (key === "escape" || (key === "enter" && !field.form)) field.blur();
}

document.addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase() ?? "";
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || $("dialog[open]")) return;
  if (document.body.dataset.view === "history") return; // it has keys of its own, and none of them decides
  if (event.repeat && key === "enter") return event.preventDefault();
  if (waitingKey) {
    clearTimeout(waitingKey);
    waitingKey = 0;
    event.preventDefault();
    return turnLettersOff();
  }
  if (event.target.matches("input")) return inField(event, key);
  if (key === "escape") {
    if (lettersOff) toast("Keys are on.");
    else setView("queue");
    lettersOff = false;
  } else if (key === "enter") {
    if (!event.target.matches("button") && !lettersOff) accept();
  } else if ((key === "arrowdown" || key === "arrowup") && !event.target.closest("#call, aside")) {
    event.preventDefault();
    lettersOff = false;
    step(key === "arrowdown" ? 1 : -1);
  } else if ([...key].length === 1 && key !== " ") {
    event.preventDefault();
    if (lettersOff || !Object.hasOwn(letters, key)) turnLettersOff();
    else letters[key](event);
  }
});
document.addEventListener("pointerdown", () => (lettersOff = false));
window.addEventListener("focus", () => (focusedAt = performance.now()));
$("#keys").addEventListener("click", letters["?"]);
