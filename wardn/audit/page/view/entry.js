// One past call in full: what was asked, who let it through, what it changed, and what came back.

import { diff, diffTotals } from "./diff.js";
import { button, el, number } from "./dom.js";
import { facts, fields, longText, readable } from "./fields.js";
import { nameOf, stateBadge } from "./rows.js";
import { proofWords, reviewWords, stateOf, whoOf } from "./states.js";
import { clockOf, momentOf } from "./times.js";

const NO_RESULT = {
  asked: "The host asked the person, and reported no result. They may have declined.",
  unknown: "No answer came, so it is not known whether the call took effect.",
  other: "No result is on record. The call may still be running, or its host may have stopped it.",
};

function undoneWords(undone) {
  if (undone.by) return `${undone.by} (${proofWords(undone)}) has undone this call.`;
  return undone.partly ? "Some of this call's changes have been undone." : "This call has been undone.";
}

// `actions` has `close`, `open` for another seq of the run, and perhaps `showRun` and `undo`.
export function entryNodes(call, shortages, actions) {
  const link = (seq) => button(`#${seq}`, () => actions.open(seq), "more");
  const review = reviewWords(call);
  const state = stateOf(call);
  const cautions = [
    call.refusal && ["danger", call.refusal],
    state === "open" && ["", NO_RESULT[call.outcome || call.verdict] ?? NO_RESULT.other],
    call.ranAs && ["info", "An identical call ran in its place: ", link(call.ranAs)],
    call.behind && ["info", "It waited, and took effect only after ", link(call.behind), "."],
    call.undone && ["info", undoneWords(call.undone)],
    ...shortages.filter((each) => each.used_up_by === call.seq).map((each) => ["", `This call used up ${limitWords(each)}.`]),
  ].filter(Boolean);
  const mayUndo = actions.undo && call.effect !== "read" && ["ran", "failed", "open"].includes(state);
  // A diff says what an edit did better than its arguments do.
  const isEdit = Boolean(call.diffs?.length || call.captured?.length) && (!call.args.command || call.tool === "apply_patch");
  const [args, changes] = [[el("h3", "", "Arguments"), fields(call.args, isEdit)], changeNodes(call)];
  return [
    el("div", "heading", el("h2", "", nameOf(call)), el("span", "id", `#${call.seq}`), stateBadge(call), Object.assign(button("✕", actions.close, "close"), { ariaLabel: "Close" })),
    facts([
      call.time && ["When", call.untimed && "not before ", momentOf(call.time), call.ended && `, took ${took(call)}`],
      whoOf(call) && ["Agent", whoOf(call)],
      actions.showRun && ["Run", button(call.run, actions.showRun, "more"), call.project && ` in ${call.project}`],
      ["Rule", el("code", "", call.rule), call.reason && ` ${call.reason}`],
      ["Effect", el("span", `effect ${call.effect}`, call.effect), call.undo && ` Its undo is on record: ${call.undo.join(", ")}`],
      review && ["Review", el("b", "", review), call.decided && ` at ${clockOf(call.decided)}`, call.via && `, via ${call.via}`, proofWords(call) && el("span", `proof ${call.proved ? "good" : "warn"}`, proofWords(call))],
      call.comment && ["Reason", call.comment],
      call.warnings && ["Warned", call.warnings.join(", ")],
      call.cost && ["Cost", number(call.cost)],
    ]),
    ...cautions.map(([tone, ...text]) => el("p", `caution ${tone}`, text)),
    mayUndo && el("p", "undo", (!call.undone || call.undone.partly) && button("Undo this call…", () => actions.undo({ first: call.seq, last: call.seq })), button("Undo from here on…", () => actions.undo({ first: call.seq }))),
    ...(isEdit ? [...changes, ...args] : [...args, ...changes]),
    ...resultNodes(call),
  ].filter(Boolean);
}

export const limitWords = ({ limit, agent }) => limit.replace(" exceeded", "").replace(":", "") + (agent === null ? "" : ` for ${agent || "the agent"}`);

function took({ time, decided, ended }) {
  const seconds = Math.max(ended - (decided ?? time), 0);
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${number(seconds.toFixed(1))} s`;
}

function changeNodes({ paths, diffs, captured }) {
  const shown = diffs?.length ? diffs : (captured ?? []);
  const named = new Set(shown.map(({ path }) => path));
  const verbs = ["created", "changed", "deleted"];
  const unshown = (verb) => (paths?.[verb] ?? []).filter((path) => !named.has(path));
  const lists = Object.fromEntries(verbs.filter((verb) => unshown(verb).length).map((verb) => [verb, unshown(verb).join("\n")]));
  if (!shown.length && !paths) return [];
  return [
    el("h3", "", "Changes"),
    ...shown.flatMap(({ path, lines, note }) => [
      el("p", "file", el("code", "", path), el("span", "quiet", verbs.find((verb) => paths?.[verb].includes(path))), lines.length > 0 && diffTotals(lines)),
      lines.length > 0 && diff(lines),
      note && el("p", "quiet", note),
    ]),
    Object.keys(lists).length > 0 && fields(lists),
    paths?.more > 0 && el("p", "quiet", `${number(paths.more)} more paths are not on record.`),
    paths?.during.length > 0 && el("p", "quiet", "The call did not name all of these, so someone else may have changed some while it ran."),
    paths?.uncovered && el("p", "caution", `Other changes would have gone unseen: ${paths.uncovered}`),
  ];
}

function resultNodes({ outcome, result, structured, resultBytes }) {
  if (!outcome || outcome === "unknown") return [];
  return [
    el("h3", "", outcome === "ok" ? "Result" : "Error", resultBytes && el("span", "aside", `the ledger keeps only the start of its ${number(resultBytes)} bytes`)),
    result && el("div", "result", longText(result)),
    structured !== undefined && el("div", "result", readable(structured)),
    !result && structured === undefined && el("p", "quiet", outcome === "not sent" ? "It never reached its server." : "It has no text."),
  ];
}
