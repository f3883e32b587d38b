// The bar under the call on show: its buttons and fields, and the decisions that they send.

import { $, beganAt, el, plain, setText, toast } from "./dom.js";
import { send } from "./reviewer.js";
import { choose, nextWaiting, notice, obstacle, reread, restartLook, shown, step } from "./shown.js";
import { calls, groupOf, idleSoon, when } from "./state.js";

const REFUSALS = { waiting: ["Deny", "denied"], lapsed: ["Dismiss", "dismissed"], granted: ["Revoke", "revoked"] };

export const approve = (began, details = {}) => decide(began, { type: "approve", ...details });
export const deny = (began) => decide(began, { type: "deny", reason: $("#reason").value });
export const accept = () => shown && calls.has(shown.call.key) && choose(shown.call);

async function decide(began, request) {
  const view = shown;
  if (!view) return;
  const { item, run } = view.call;
  const group = groupOf(view.call);
  const why = obstacle(began) || (request.type === "approve" && whyNotApprove());
  if (why) {
    restartLook(); // so that a run of presses never gets through
    return toast(why, true);
  }
  const done = request.type === "approve" ? "approved" : REFUSALS[group][1];
  if (group === "granted") request = { type: "revoke" };
  if (request.type === "approve" && view.preview?.basis) request.basis = view.preview.basis;
  view.deciding = true;
  const stood = await send({ ...request, run: run.key, id: item.id }, `${item.id} ${done}`);
  view.deciding = false;
  if (view !== shown) return;
  if (stood) return choose(nextWaiting());
  restartLook();
  reread();
}

function whyNotApprove() {
  if (groupOf(shown.call) === "granted") return `${shown.call.item.id} is approved already.`;
  return shown.loaded ? "" : "Nothing was approved: the call is still loading.";
}

// The other waiting calls that an allowance would release, by the test that the run applies.
function countAlike({ item, run }) {
  const same = ["state", "server", "tool", "agent", "rule", "effect", "tainted", "marks", "over", "needs"];
  const isAlike = (other) => other !== item && other.cost <= item.cost && same.every((field) => String(other[field]) === String(item[field]));
  return [...calls.values()].filter((call) => call.run === run && isAlike(call.item)).length;
}

// Buttons are dimmed and never removed, so that none moves under the pointer. A field that has the focus stays.
function draw() {
  if (!shown) return;
  const { call } = shown;
  const [group, words, present] = [groupOf(call), notice(), calls.has(call.key)];
  $("#detail").classList.toggle("gone", !present);
  $("#settled").hidden = !words;
  if ($("#settled span").textContent !== words) $("#settled span").replaceChildren(el("span", "", words));
  $("#accept").hidden = !present;
  const blocked = Boolean(obstacle());
  $("#deny").ariaDisabled = blocked;
  $("#approve").ariaDisabled = blocked || Boolean(whyNotApprove());
  for (const button of $("#allowance").querySelectorAll("button")) button.ariaDisabled = blocked || !shown.loaded || call.item.state !== "open";
  setText($("#approve span"), { open: "Approve", escalated: "Grant once", granted: "Grant once" }[call.item.state] ?? "Approve a retry");
  setText($("#deny span"), REFUSALS[group][0]);
  $("#reason").placeholder = group === "waiting" ? "Reason for denying, told to the agent" : "Reason";
  $("#reason").classList.toggle("vacant", group === "granted");
  const once = call.item.state !== "open" || Boolean(call.item.over || call.item.needs?.length);
  if (!words) $("#allowance").hidden = $("#unfold").hidden = once;
  setText($("#allow-tool"), plain(call.item.tool));
  const alike = countAlike(call);
  setText($("#allow-note"), alike ? `This also releases calls like it that already wait: ${alike} now.` : "No other call like it waits now.");
}

const on = (selector, type, action) => $(selector).addEventListener(type, (event) => (event.preventDefault(), action(beganAt(event))));
on("#approve", "click", approve);
on("#deny", "click", deny); // Enter in the reason's field clicks it too
on("#allow-run", "click", (began) => approve(began, { allow: "run" }));
on("#allow-calls", "click", (began) => $("#calls").reportValidity() && approve(began, { allow: $("#calls").valueAsNumber }));
on("#unfold", "click", () => {
  $("#unfold").ariaExpanded = $("#unfold").ariaExpanded !== "true";
  restartLook(); // the buttons have moved
});
on("#accept", "click", accept);
on("#next", "click", () => step(1));
// A button that was clicked must not keep the focus: Space, meant to scroll, would press it again.
$("#actions").addEventListener("click", ({ detail, target }) => detail && target.closest("button") && $("#call").focus({ preventScroll: true }));
$("#actions").addEventListener("focusout", idleSoon);
when("idle", draw);
