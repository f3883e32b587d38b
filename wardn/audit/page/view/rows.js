// The list of calls, with a heading where the day changes.

import { button, el, number } from "./dom.js";
import { proofWords, reviewWords, stateOf, stateWords, whoOf } from "./states.js";
import { clockOf, dayOf, projectName } from "./times.js";

export const nameOf = ({ server, tool }) => (server ? `${server}/${tool}` : tool);

export const keyOf = ({ run, seq }) => `${run}:${seq}`;

export const stateBadge = (call) => el("span", `state ${stateOf(call)}`, stateWords(call));

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function rowNodes(calls, ofRun, open) {
  let lastDay = "";
  return calls.flatMap((call) => {
    const day = call.time ? dayOf(call.time) : lastDay;
    const heading = day === lastDay ? [] : [el("li", "day", day)];
    lastDay = day;
    return [...heading, el("li", "", rowNode(call, ofRun, open))];
  });
}

function rowNode(call, ofRun, open) {
  const review = reviewWords(call);
  const about = [
    ofRun || call.server === call.host ? call.agent : whoOf(call),
    !ofRun && call.project && projectName(call.project),
    call.files && counted(call.files, "file"),
    call.behind && `took effect after #${call.behind}`,
    review && el("b", "", review, proofWords(call) && ` (${proofWords(call)})`),
    call.refusal,
  ].filter(Boolean);
  const node = button(
    [
      el("span", "when", el("time", "", call.time ? `${call.untimed ? "~" : ""}${clockOf(call.time)}` : ""), el("span", "seq", `#${call.seq}`)),
      el("span", "what", el("span", "title", call.title || nameOf(call)), el("span", "by", [el("span", "tool", nameOf(call)), ...about.flatMap((part) => [" · ", part])])),
      stateBadge(call),
    ],
    () => open(call),
    "row",
  );
  node.dataset.key = keyOf(call);
  return node;
}
