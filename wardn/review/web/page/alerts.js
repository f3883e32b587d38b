// Desktop notifications, for calls that arrive while the person looks elsewhere.

import { $, plain, toast } from "./dom.js";
import { open } from "./shown.js";
import { calls, groupOf, when } from "./state.js";

const QUIET_MS = 3000;

let last = { at: -Infinity };

const enabled = () => window.Notification?.permission === "granted" && localStorage.notify !== "off";
const showState = () => $("#notify").setAttribute("aria-pressed", enabled());

$("#notify").hidden = !window.Notification;
$("#notify").addEventListener("click", async () => {
  localStorage.notify = enabled() ? "off" : "on";
  const blocked = localStorage.notify === "on" && (await Notification.requestPermission()) !== "granted";
  toast(blocked ? "The browser blocks notifications for this page." : `Notifications are ${localStorage.notify}.`, blocked);
  showState();
});
showState();

when("call", (call, isNew) => (groupOf(call) === "waiting" ? isNew && announce(call) : withdraw(call)));
when("call-gone", withdraw);

// A burst makes one notification.
function announce(call) {
  if (!enabled() || document.hasFocus() || performance.now() - last.at < QUIET_MS) return;
  const { item, run } = call;
  const notice = new Notification(plain(`${item.job || run.about.name} wants ${item.tool}`), {
    body: plain(`${item.summary}\n${item.reason || `Rule ${item.rule}`}`),
    icon: "icon.svg",
    tag: call.key,
  });
  notice.onclick = () => {
    window.focus();
    if (calls.has(call.key)) open(calls.get(call.key));
  };
  last = { at: performance.now(), key: call.key, notice };
}

function withdraw(call) {
  if (last.key !== call.key) return;
  last.notice.close();
  last = { at: -Infinity };
}
