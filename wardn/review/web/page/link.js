// The websocket to `wardn review web`: proving the token, reconnecting, and matching replies to requests.

import { parseExactly } from "./fields.js";

const WRONG_TOKEN = 4401;
const RETRY_MS = 500;
const SILENCE_MS = 3000; // the server says "alive" every second
const FLOOD = 20;
const GATHER_MS = 100;

const awaited = new Map();
let socket = null;
let lastRef = 0;

// `listener` hears every update, and also "welcome", "lost" and "locked".
export function connect(listener) {
  if (location.hash.length > 1) {
    sessionStorage.token = location.hash.slice(1);
    history.replaceState(null, "", `/${location.search}`);
  }
  if (!sessionStorage.token) return listener({ type: "locked" });
  const attempt = new WebSocket(`ws://${location.host}/review`);
  const hear = async (data) => {
    const message = parseExactly(data);
    if (message.type === "challenge") return attempt.send(await proof(message.nonce));
    if (message.type === "welcome") [socket, sessionStorage.token] = [attempt, message.token];
    if (message.type === "reply") return settle(message.ref, message);
    if (message.type === "alive") return;
    if (message.type === "gone") fail("The run ended or went out of reach before it answered.", message.run);
    listener(message);
  };
  const inbox = gathering(hear);
  let watchdog;
  const expectMore = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => attempt.onclose({}), SILENCE_MS);
  };
  expectMore();
  attempt.onmessage = ({ data }) => {
    inbox.add(data);
    expectMore();
  };
  attempt.onclose = ({ code }) => {
    clearTimeout(watchdog);
    attempt.onmessage = attempt.onclose = null;
    attempt.close();
    inbox.flush();
    socket = null;
    fail("The connection was lost before an answer came.");
    listener({ type: code === WRONG_TOKEN ? "locked" : "lost" });
    if (code !== WRONG_TOKEN) setTimeout(connect, RETRY_MS, listener);
  };
}

// Messages are heard at once, except in a flood: then in batches, which saves laying out the page for each.
function gathering(hear) {
  const waiting = [];
  let [since, count] = [0, 0];
  const flush = () => waiting.splice(0).forEach(hear);
  const add = (data) => {
    if (!waiting.length && performance.now() - since > 3 * GATHER_MS) [since, count] = [performance.now(), 0];
    if (++count <= FLOOD) hear(data);
    else if (waiting.push(data) === 1) setTimeout(flush, GATHER_MS);
  };
  return { add, flush };
}

export function ask(request) {
  if (!socket) return Promise.resolve({ ok: false, message: "Not connected." });
  const ref = ++lastRef;
  socket.send(JSON.stringify({ ...request, ref }));
  return new Promise((resolve) => awaited.set(ref, { resolve, run: request.run }));
}

// A question about the past. The type goes first, since the server tells these by how they begin.
export async function askHistory(what, fields = {}) {
  const reply = await ask({ type: `history.${what}`, ...fields });
  if (!reply.ok) throw new Error(reply.message);
  return reply.value;
}

function settle(ref, reply) {
  awaited.get(ref)?.resolve(reply);
  awaited.delete(ref);
}

function fail(message, run) {
  for (const [ref, request] of awaited) if (!run || request.run === run) settle(ref, { ok: false, message });
}

async function proof(nonce) {
  const bytes = (text) => new TextEncoder().encode(text);
  const method = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", bytes(sessionStorage.token), method, false, ["sign"]);
  const signature = new Uint8Array(await crypto.subtle.sign("HMAC", key, bytes(nonce)));
  return Array.from(signature, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
