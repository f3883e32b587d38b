// The page's copy of every run and call, kept current from their updates. It draws nothing.

export const STORE = "jobs"; // the source of escalations, which is no run

export const runs = new Map();
export const calls = new Map();
export const problems = new Map();
export const unreachable = new Set();
export let connection = "connecting";

const GROUPS = { open: "waiting", escalated: "waiting", timeout: "lapsed", cancelled: "lapsed", retry: "granted", granted: "granted" };

export const groupOf = (call) => GROUPS[call.item.state];

// The events are "welcome", "call", "call-gone", "run", "run-gone", "feed", and "idle" once after each burst of them.
const listeners = {};
export const when = (event, listener) => (listeners[event] ??= []).push(listener);
const emit = (event, ...details) => listeners[event]?.forEach((listener) => listener(...details));

export function apply(message) {
  handlers[message.type]?.(message);
  idleSoon();
}

const handlers = {
  welcome(message) {
    connection = "live";
    emit("welcome", message);
  },
  lost: () => disconnect("reconnecting"),
  locked: () => disconnect("locked"),
  snapshot({ run: key, now, about, status, items, feed, reviewer }) {
    const run = Object.assign(runs.get(key) ?? {}, { key, about, reviewer, skew: now - Date.now() / 1000 });
    runs.set(key, run);
    unreachable.delete(key);
    const present = new Set(items.map((item) => item.id));
    for (const call of calls.values()) if (call.run === run && !present.has(call.item.id)) remove(call);
    for (const item of items) put(run, item);
    for (const entry of feed) emit("feed", entry, run);
    handlers.status({ run: key, status });
  },
  item: ({ run, item }) => put(runs.get(run), item),
  removed: ({ run, id }) => remove(calls.get(`${run}/${id}`)),
  feed: ({ run, entry }) => emit("feed", entry, runs.get(run)),
  status({ run: key, status }) {
    setProblem(key, status.problem);
    emit("run", Object.assign(runs.get(key), { status }));
  },
  gone({ run: key, problem }) {
    setProblem(key, problem);
    if (problem) unreachable.add(key);
    else unreachable.delete(key);
    const run = runs.get(key);
    if (!runs.delete(key)) return;
    for (const call of calls.values()) if (call.run === run) remove(call);
    emit("run-gone", run);
  },
};

function setProblem(key, problem) {
  if (problem) problems.set(key, problem);
  else problems.delete(key);
}

function disconnect(state) {
  connection = state;
  for (const run of [...runs.keys(), ...unreachable]) handlers.gone({ run });
}

function put(run, item) {
  const key = `${run.key}/${item.id}`;
  const known = calls.get(key);
  calls.set(key, Object.assign(known ?? { key, run }, { item }));
  emit("call", calls.get(key), !known);
}

function remove(call) {
  if (call && calls.delete(call.key)) emit("call-gone", call);
}

let idleIsDue = false;

// A message to ourselves, because a hidden tab gets no animation frames and only slow timers.
export function idleSoon() {
  if (idleIsDue) return;
  idleIsDue = true;
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = () => {
    port1.close();
    idleIsDue = false;
    emit("idle");
  };
  port2.postMessage(null);
}
