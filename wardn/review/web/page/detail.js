// One call in full: why it is held, what to weigh, what it would change, and its arguments.

import { diff } from "./diff.js";
import { el, more, number } from "./dom.js";

const FIRST_CHARS = 4000;
const FIRST_FIELDS = 200;
const BLOCK_CHARS = 20000;

const PREVIEW_TITLES = { change: "What would change", new: "What would be created", current: "What is there now", failed: "No preview" };

export function describe(view) {
  const { run } = view.call;
  const item = { ...view.call.item, ...view.whole };
  const facts = [
    ["Rule", el("code", "", item.rule), item.reason && ` ${item.reason}`],
    ["Effect", el("span", `effect ${item.effect}`, item.effect), item.undoable && " The policy records an undo."],
    item.job ? ["Job", item.job, item.times > 1 && `, tried ${item.times} times`] : ["Run", run.about.name],
    item.agent && ["Agent", item.agent],
    item.cost > 0 && ["Cost", number(item.cost)],
    item.state !== "open" && ["Since", new Date(item.opened * 1000).toLocaleString()],
  ].filter(Boolean);
  const title = el("h2", "", item.server && el("span", "server", `${item.server} / `), item.tool);
  return [
    el("div", "heading", title, el("span", "id", item.id), el("span", "clock")),
    el("dl", "facts", facts.flatMap(([name, ...value]) => [el("dt", "", name), el("dd", "", value)])),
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

// With a diff below, long text starts folded: the diff says it better.
function fields(args, folded) {
  const entries = Object.entries(args);
  if (!entries.length) return el("p", "quiet", "None.");
  const list = el("dl", "fields");
  const add = (some) => {
    for (const [name, value] of some) {
      const isText = typeof value === "string" && value !== "";
      const text = isText ? value : asJson(value);
      list.append(el("div", "", el("dt", "", name), el("dd", isText ? "" : "json", longText(text, folded))));
    }
  };
  add(entries.slice(0, FIRST_FIELDS));
  if (entries.length > FIRST_FIELDS) list.append(more(`Show all ${number(entries.length)} arguments`, () => add(entries.slice(FIRST_FIELDS))));
  return list;
}

function asJson(value) {
  const compact = JSON.stringify(value);
  return compact.length <= 60 ? compact : JSON.stringify(value, null, 2);
}

function longText(text, folded) {
  const head = text.slice(0, folded ? 300 : FIRST_CHARS).split("\n", folded ? 3 : 40).join("\n");
  // A button would take as much room as one more short line.
  if (!text.slice(head.length + 1).trimEnd().includes("\n") && text.length - head.length <= 80) return el("div", "text", text);
  const box = el("div", "text", head);
  const expand = () => box.replaceChildren(...Array.from(blocks(text), (block) => el("div", "block", block)));
  return [box, more(`Show all ${number(text.length)} characters`, expand)];
}

// In blocks, which the browser lays out only as they scroll into view.
function* blocks(text) {
  for (let start = 0, end; start < text.length; start = end) {
    end = start + BLOCK_CHARS;
    const lastBreak = text.slice(start, end).lastIndexOf("\n");
    if (end < text.length && lastBreak >= 0) end = start + lastBreak + 1;
    else if (text.codePointAt(end - 1) > 0xffff) end += 1;
    yield text.slice(start, end);
  }
}

function preview(item, { preview, whole, problem }) {
  if (!preview) return item.preview && item.state === "open" && !whole ? [el("h3", "", "Preview"), el("p", "quiet", problem ?? "Reading what is there now…")] : [];
  const title = el("h3", "", PREVIEW_TITLES[preview.kind]);
  if (!preview.lines.length) {
    const nothing = { change: "Nothing: the content is the same.", new: "Nothing is there yet.", current: "It is empty." };
    return [title, el("p", "quiet", preview.problem || nothing[preview.kind])];
  }
  const total = (sign) => preview.lines.filter((line) => line[0] === sign).length;
  if (preview.kind !== "current") title.append(el("span", "added", `+${total("+")}`), el("span", "removed", `−${total("-")}`));
  return [title, preview.problem && el("p", "caution", preview.problem), diff(preview.lines)].filter(Boolean);
}
