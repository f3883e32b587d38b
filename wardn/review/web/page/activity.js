// The feed of recent decisions, refusals and warnings, newest first.

import { $, el, shortened } from "./dom.js";
import { when } from "./state.js";

const FEED_LENGTH = 100;
const GOOD = /^(approved|granted|allowed|cleared|gate passed|taint cleared)/;
const BAD = /^(denied|refused|tainted|gate failed|revoked)/;

const feed = new Map();

// The key leaves out the run, because both a job and the store report a decision on an escalation.
when("feed", (entry, run) => {
  const key = [entry.at, entry.id, entry.outcome].join("/");
  if (!feed.has(key)) feed.set(key, { entry, run });
});

when("idle", () => {
  const newest = [...feed].sort(([, a], [, b]) => b.entry.at - a.entry.at);
  for (const [key, line] of newest.splice(FEED_LENGTH)) {
    line.row?.remove();
    feed.delete(key);
  }
  const rows = $("#activity ol");
  newest.forEach(([, line], place) => {
    if (!line.row) rows.insertBefore((line.row = feedRow(line.entry, line.run)), rows.children[place] ?? null);
  });
});

function feedRow(entry, run) {
  const tone = GOOD.test(entry.outcome) ? "good" : BAD.test(entry.outcome) ? "bad" : "warn";
  const time = new Date((entry.at - run.skew) * 1000).toLocaleTimeString([], { hour12: false });
  const escalated = entry.via === "escalation";
  const credit = [entry.by && ` by ${entry.by}`, entry.via && !escalated && ` (${entry.via})`];
  const row = el("li", tone,
    el("p", "top", el("span", "", el("strong", "", entry.outcome), credit), el("time", "", time)),
    (entry.tool || entry.summary) && el("p", "target", [entry.id, entry.tool, shortened(entry.summary)].filter(Boolean).join(" ")),
    entry.reason && !escalated && el("p", "why", entry.reason));
  row.title = run.about.name;
  return row;
}
