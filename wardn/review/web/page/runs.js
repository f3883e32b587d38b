// A card for each live run: its servers, budgets, taint and allowances.
//
// A button is kept for as long as what it acts on, so that an update loses no click. Like the call on show, it acts
// only once it has been in its place for a moment.

import { $, beganAt, button, el, number, setChildren, toast } from "./dom.js";
import { send } from "./reviewer.js";
import { LOOK_MS } from "./shown.js";
import { STORE, runs, when } from "./state.js";

const places = new WeakMap();

when("run", (run) => {
  if (run.key === STORE) return;
  if (!run.card) addCard(run);
  const { key, status } = run;
  const earlier = run.standing ?? new Map();
  run.standing = new Map();
  const standing = (tone, words, label, request, done) => {
    const id = JSON.stringify(request);
    const row = earlier.get(id) ?? el("p", `standing ${tone}`, el("span"), steadyButton(label, () => send({ ...request, run: key }, done)));
    row.firstChild.replaceChildren(el("span", "", words));
    run.standing.set(id, row);
    return row;
  };
  setChildren(run.card, [
    ...figures(run),
    ...status.tainted.map((agent) => standing("danger", `${agent || "Agent"} is tainted${marks(status.marks?.[agent])}`, "Clear taint", { type: "clear_taint", agent }, "Taint cleared")),
    ...status.allowances.map((one) => standing("", allowance(one), "Revoke", { type: "revoke", id: one.id }, "Allowance revoked")),
  ]);
  notePlaces();
});

when("run-gone", (run) => {
  run.card?.remove();
  notePlaces();
});

const marks = (names = []) => (names.some((name) => name !== "untrusted") ? ` (${names.join(", ")})` : "");

function addCard(run) {
  const later = [...runs.values()].filter((other) => other.card && other.about.started > run.about.started);
  run.card = el("div", "run");
  $("#runs > div").insertBefore(run.card, later.sort((a, b) => a.about.started - b.about.started)[0]?.card ?? null);
}

function steadyButton(label, act) {
  return button(label, (event) => {
    if (beganAt(event) - places.get(event.currentTarget).since >= LOOK_MS) act();
    else toast("Nothing was done: that button has only just come to this place.", true);
  });
}

function notePlaces() {
  for (const node of document.querySelectorAll("#runs button")) {
    if (places.get(node)?.top === node.offsetTop) continue;
    places.set(node, { top: node.offsetTop, since: performance.now() });
    node.ariaDisabled = true;
    setTimeout(() => (node.ariaDisabled = performance.now() - places.get(node).since < LOOK_MS), LOOK_MS + 1);
  }
}

new ResizeObserver(notePlaces).observe($("#runs"));

function figures({ key, about, status }) {
  const refused = status.counts.refused && `${number(status.counts.refused)} refused`;
  const manner = [about.job ? `job ${about.job}` : about.door, `${number(status.attempts)} ${status.attempts === 1 ? "call" : "calls"}`, refused];
  const name = el("h3", "", about.name, el("span", "aside", about.key || key));
  name.title = about.ledger;
  const servers = el("ul", "servers", Object.entries(status.servers).map(server));
  return [name, el("p", "counts", manner.filter(Boolean).join(" · ")), servers, ...status.budgets.map(budget)];
}

function allowance({ tool, agent, left, cost }) {
  const span = left === null ? "all calls" : `${number(left)} more`;
  return [el("code", "", tool), `${agent && ` by ${agent}`}: ${span}${cost ? `, each costing up to ${number(cost)}` : ""}`];
}

function server([name, health]) {
  const well = health === "up";
  const node = el("li", well ? "good" : health.startsWith("down") ? "bad" : "warn", well ? name : `${name} ${health}`);
  node.title = health;
  return node;
}

function budget({ name, agent, limit, used, reserved, max, window }) {
  const share = (amount) => (max > 0 ? Math.min(amount / max, 1) : 1);
  const label = [agent, name !== "run" && name, limit.replace("max_", ""), window && `per ${window}`].filter(Boolean).join(" ");
  const fill = el("span", share(used) >= 1 ? "bad" : share(used) >= 0.8 ? "warn" : "");
  const held = el("span", "held");
  [fill.style.width, held.style.width] = [used, reserved].map((amount) => `${share(amount) * 100}%`);
  const bar = el("div", "bar", fill, held);
  Object.assign(bar, { role: "meter", ariaLabel: label, ariaValueMin: 0, ariaValueMax: max, ariaValueNow: used });
  const amount = `${number(used)} of ${number(max)}${reserved > 0 ? `, ${number(reserved)} held` : ""}`;
  return el("div", "budget", el("span", "", label), el("span", "amount", amount), bar);
}
