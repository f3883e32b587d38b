// The run, read from the page's data blocks. All of it is other people's text: it goes in through textContent alone.

const TONES = ["read", "write", "held", "refused"];

function element(tag, className = "", ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");

function toneOf(kind) {
  if (kind.decision === "refused") return 3;
  if (kind.decision !== "allowed") return 2;
  return kind.effect === "read" ? 0 : 1;
}

// The position of the first call whose seq is at least `seq`.
function positionOf(calls, seq) {
  let [low, high] = [0, calls.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (calls[middle].seq < seq) low = middle + 1;
    else high = middle;
  }
  return low;
}

function readRun() {
  const run = { calls: [], kinds: new Map(), events: [] };
  const shared = (traits) => {
    const key = JSON.stringify(traits);
    if (!run.kinds.has(key)) {
      const words = Object.values(traits).join("\n").toLowerCase();
      run.kinds.set(key, { ...traits, traits, words, tone: toneOf(traits) });
    }
    return run.kinds.get(key);
  };
  for (const block of document.querySelectorAll('script[type="application/json"]')) {
    const batch = JSON.parse(block.textContent);
    const kinds = batch.kinds.map(shared);
    const before = run.calls.length;
    for (const [seq, kind, args, result, cost] of batch.calls) run.calls.push({ seq, kind: kinds[kind], args, result, cost });
    for (const [count, text] of batch.events) run.events.push({ after: run.calls[before + count - 1]?.seq, text });
    for (const [seq, outcome, result] of batch.late) {
      const call = run.calls[positionOf(run.calls, seq)];
      if (call?.seq === seq) Object.assign(call, { result, kind: shared({ ...call.kind.traits, outcome }) });
    }
    block.remove();
  }
  return run;
}
