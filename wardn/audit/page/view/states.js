// What became of a call. Tiles, rows, the timeline and the tables all count by `stateOf`, so they cannot disagree.

const STOPPED = ["refused", "denied", "timed out", "cancelled"];
const ENDINGS = { "server error": "failed", "not sent": "not sent", unknown: "outcome unknown" };

// In rising order of interest, each with its tile's label.
export const STATES = { read: "read", twin: "ran as a twin", ran: "wrote or ran", open: "no result", waiting: "waiting", failed: "failed", refused: "refused" };

export function stateOf({ verdict, outcome, effect }) {
  if (STOPPED.includes(verdict)) return "refused";
  if (verdict === "waiting" || verdict === "twin") return verdict;
  if (!outcome || outcome === "unknown") return "open";
  if (outcome !== "ok") return "failed";
  return effect === "read" ? "read" : "ran";
}

// Where the host put the question, only a result shows that the person said yes.
export const isApproved = ({ verdict, outcome }) => verdict === "approved" || (verdict === "asked" && Boolean(outcome));

export function stateWords(call) {
  if (STOPPED.includes(call.verdict)) return call.verdict;
  if (call.verdict === "asked" && !call.outcome) return "declined or unanswered";
  if (call.undone) return call.undone.partly ? "partly undone" : "undone";
  return ENDINGS[call.outcome] ?? { open: "no result", twin: "twin" }[stateOf(call)] ?? stateOf(call);
}

export const whoOf = (call) => call.agent || call.host || "";

export const proofWords = ({ proved }) => (proved === undefined ? "" : proved ? "proved by a token" : "name only given");

export const reviewerOf = (call) => (call.verdict === "asked" ? `the person, in ${call.host || "the agent's host"}` : (call.by ?? ""));

// How a hold ended, or "".
export function reviewWords(call) {
  if (isApproved(call)) return `approved by ${reviewerOf(call) || "nobody named"}`;
  return call.by && call.verdict === "denied" ? `denied by ${call.by}` : "";
}

// Sums `count` by state, for each key.
export function tally(kinds, keyOf) {
  const sums = new Map();
  for (const kind of kinds.filter(({ count }) => count)) {
    const key = keyOf(kind);
    const sum = sums.get(key) ?? sums.set(key, { first: kind, all: 0 }).get(key);
    for (const name of ["all", stateOf(kind), ...(isApproved(kind) ? ["approved"] : [])]) sum[name] = (sum[name] ?? 0) + kind.count;
  }
  return sums;
}
