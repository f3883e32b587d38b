// One call in full: why it is held, what to weigh, what it would change, and its arguments.

import { diff, diffTotals } from "./diff.js";
import { el, number } from "./dom.js";
import { facts, fields } from "./fields.js";

const PREVIEW_TITLES = { change: "What would change", new: "What would be created", current: "What is there now", failed: "No preview" };

export function describe(view) {
  const { run } = view.call;
  const item = { ...view.call.item, ...view.whole };
  const known = [
    ["Rule", el("code", "", item.rule), item.reason && ` ${item.reason}`],
    ["Effect", el("span", `effect ${item.effect}`, item.effect), item.undoable && " The policy records an undo."],
    item.job ? ["Job", item.job, item.times > 1 && `, tried ${item.times} times`] : ["Run", run.about.name],
    item.agent && ["Agent", item.agent],
    item.cost > 0 && ["Cost", number(item.cost)],
    item.state !== "open" && ["Since", new Date(item.opened * 1000).toLocaleString()],
  ];
  const title = el("h2", "", item.server && el("span", "server", `${item.server} / `), item.tool);
  return [
    el("div", "heading", title, el("span", "id", item.id), el("span", "clock")),
    facts(known),
    ...cautions(item).map(([tone, text]) => el("p", `caution ${tone}`, text)),
    el("h3", "", "Arguments", item.cut && el("span", "aside", view.problem ?? "cut short, loading the rest…")),
    fields(item.args, Boolean(view.preview?.lines.length) && view.preview.kind !== "current"),
    ...preview(item, view),
  ];
}

function cautions(item) {
  const standing = {
    timeout: "Nobody answered in time, so this call did not run. Approving it lets one identical retry through.",
    cancelled: "The agent gave up on this call, so it did not run. Approving it lets one identical retry through.",
    escalated: "An unattended job was refused this call. Approving it lets that job make exactly this call, once.",
    retry: `${item.by} approved this after it had ended. One identical retry will go through.`,
    granted: `${item.by} granted this. The job may make exactly this call, once.`,
  }[item.state];
  return [
    standing && ["info", standing],
    item.tainted && ["danger", "This agent has read content that may carry planted instructions."],
    item.marks?.length && ["", `This agent bears the marks: ${item.marks.join(", ")}.`],
    item.over && ["danger", `Approving it lets one call pass a limit: ${item.over}.`],
    item.agreed?.length && ["info", `Agreed: ${item.agreed.join(", ")}.`],
    item.needs?.length && ["info", `It needs ${item.needs.join(", and ")}.`],
    item.effect !== "read" && !item.undoable && [item.effect === "destructive" ? "danger" : "", "This call cannot be undone."],
    item.twins && ["info", `An identical call waits too (twins ${item.twins}). Approving one runs it once, and all get its result.`],
    ...item.notes.map((note) => ["", note]),
  ].filter(Boolean);
}

function preview(item, { preview, whole, problem }) {
  if (!preview) return item.preview && item.state === "open" && !whole ? [el("h3", "", "Preview"), el("p", "quiet", problem ?? "Reading what is there now…")] : [];
  const title = el("h3", "", PREVIEW_TITLES[preview.kind]);
  if (!preview.lines.length) {
    const nothing = { change: "Nothing: the content is the same.", new: "Nothing is there yet.", current: "It is empty." };
    return [title, el("p", "quiet", preview.problem || nothing[preview.kind])];
  }
  if (preview.kind !== "current") title.append(...diffTotals(preview.lines));
  return [title, preview.problem && el("p", "caution", preview.problem), diff(preview.lines)].filter(Boolean);
}
