// The entry of a report's file. Its source is the data blocks of the page itself, of which the last is the overview.

import { parseExactly } from "./fields.js";
import { drawHistory, startHistory } from "./history.js";
import { nameOf } from "./rows.js";
import { whoOf } from "./states.js";
import { midnight } from "./times.js";

const RUN = "run";

const batches = [...document.querySelectorAll('script[type="application/json"]')].map((block) => {
  block.remove();
  return parseExactly(block.textContent);
});
const overview = batches.pop();
const bySeq = new Map();
for (const batch of batches.splice(0)) {
  const traits = batch.kinds.map((kind) => ({ ...kind, run: RUN, host: overview.run?.host }));
  for (const call of batch.calls) bySeq.set(call.seq, { __proto__: traits[call.kind], ...call });
  for (const amendment of batch.later) Object.assign(bySeq.get(amendment.seq) ?? {}, amendment);
}
// A write that waited is listed where it took effect, so that the last write to a file is the one that stands.
const everyCall = [...bySeq.values()].sort((a, b) => (a.behind ?? a.seq) - (b.behind ?? b.seq) || (a.turn ?? 0) - (b.turn ?? 0));

function texts(value, found = []) {
  if (JSON.isRawJSON?.(value)) found.push(value.rawJSON);
  else if (Array.isArray(value)) for (const inner of value) texts(inner, found);
  else if (value && typeof value === "object") for (const nameAndValue of Object.entries(value)) texts(nameAndValue, found);
  else if (value !== undefined) found.push(String(value));
  return found;
}

const pathsOf = ({ paths }) => (paths ? [...paths.created, ...paths.changed, ...paths.deleted] : []);

function wordsOf(call) {
  const parts = [call.title, nameOf(call), call.agent, call.rule, call.reason, call.refusal, call.by, call.comment, call.args, call.result, call.structured, pathsOf(call)];
  return (call.words ??= texts(parts).join("\n").toLowerCase());
}

// As in `wardn log`: the whole of a name, or its last parts; and a folder stands for all inside it.
function globTest(glob) {
  const body = glob.replace(/[.+^${}()|[\]\\]/g, "\\$&").replace(/\*+/g, ".*").replaceAll("?", ".");
  const pattern = new RegExp(`(^|/)${body}(/|$)`, "s");
  return (name) => pattern.test(name);
}

async function findEmbedded({ text, tool, path, rule, agent, since, until }) {
  const [sought, isTool, isPath] = [text?.trim().toLowerCase(), globTest(tool ?? ""), globTest(path ?? "")];
  const changed = (call) => [...pathsOf(call), ...(call.captured ?? []).map((each) => each.path)];
  const calls = everyCall.filter((call) =>
    !(call.time < since || call.time > until) && (!rule || call.rule === rule) && (!agent || whoOf(call) === agent) &&
    (!tool || isTool(nameOf(call))) && (!path || changed(call).some(isPath)) &&
    (!sought || sought.replace("#", "") === `${call.seq}` || wordsOf(call).includes(sought)));
  const [kinds, numbers] = [[], new Map()];
  const kindOf = ({ verdict, outcome, effect, agent, host, by, proved }) => {
    const key = `${verdict}\n${outcome}\n${effect}\n${agent}\n${by}\n${proved}`;
    if (!numbers.has(key)) numbers.set(key, kinds.push({ verdict, outcome, effect, agent, host, by, proved, run: RUN }) - 1);
    return numbers.get(key);
  };
  return { seqs: calls.map((call) => call.seq), times: calls.map((call) => call.time), kind: calls.map(kindOf), kinds };
}

const quarterHours = new Set(everyCall.map((call) => Math.floor(call.time / 900)));

startHistory({
  run: RUN,
  agents: [...new Set(everyCall.map(whoOf))].filter(Boolean).sort(),
  projects: [],
  days: [...quarterHours].filter(Boolean).map((quarter) => midnight(quarter * 900)),
  searches: "Search calls and results",
  find: findEmbedded,
  load: async () => {},
  row: ({ seq }) => bySeq.get(seq),
  entry: async ({ seq }) => bySeq.get(seq) ?? Promise.reject(new Error(`Call #${seq} is not on this page.`)),
  about: async () => overview,
});
drawHistory();
