// Beside the calls: each live run's servers, budgets, taint and allowances, and the feed.

import { button, el, number } from "./dom.js";

const GOOD = /^(approved|granted|allowed|gate passed|taint cleared)/;
const BAD = /^(denied|refused|tainted|gate failed|revoked)/;

export function runCard({ key, about, status }, act) {
  const refused = status.counts.refused && `${number(status.counts.refused)} refused`;
  const manner = [about.job ? `job ${about.job}` : about.door, `${number(status.attempts)} ${status.attempts === 1 ? "call" : "calls"}`, refused];
  const name = el("h3", "", about.name, el("span", "aside", key));
  name.title = about.ledger;
  return el("div", "run",
    name,
    el("p", "counts", manner.filter(Boolean).join(" · ")),
    el("ul", "servers", Object.entries(status.servers).map(server)),
    status.budgets.map(budget),
    status.tainted.map((agent) => el("p", "standing danger",
      el("span", "", `${agent || "Agent"} is tainted`),
      button("Clear taint", () => act({ type: "clear_taint", run: key, agent }, "Taint cleared")))),
    status.allowances.map(({ id, tool, agent, left }) => el("p", "standing",
      el("span", "", el("code", "", tool), `${agent && ` by ${agent}`}: `, left === null ? "all calls" : `${number(left)} more`),
      button("Revoke", () => act({ type: "revoke", run: key, id }, "Allowance revoked")))));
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

export function feedRow(entry, run) {
  const tone = GOOD.test(entry.outcome) ? "good" : BAD.test(entry.outcome) ? "bad" : "warn";
  const when = new Date((entry.at - run.skew) * 1000).toLocaleTimeString([], { hour12: false });
  const escalated = entry.via === "escalation";
  const credit = [entry.by && ` by ${entry.by}`, entry.via && !escalated && ` (${entry.via})`];
  const row = el("li", tone,
    el("p", "top", el("span", "", el("strong", "", entry.outcome), credit), el("time", "", when)),
    (entry.tool || entry.summary) && el("p", "target", [entry.id, entry.tool, entry.summary].filter(Boolean).join(" ")),
    entry.reason && !escalated && el("p", "why", entry.reason));
  row.title = run.about.name;
  return row;
}
