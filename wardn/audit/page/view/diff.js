// A unified diff as numbered lines, with the changed words marked.

import { el, more, number } from "./dom.js";

const FIRST_LINES = 200;
const MORE_LINES = 5000;
const BLOCK_LINES = 200;
const LONGEST_MARKED = 4000;

export function diff(lines) {
  const box = el("div", "diff");
  let [old, now] = [1, 1];
  const row = (line, place) => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [old, now] = [Number(hunk[1]), Number(hunk[2])];
    if (hunk || line[0] === "\\") return el("div", "hunk", line);
    const kind = { "+": "plus", "-": "minus" }[line[0]] ?? "";
    const numbers = [kind === "plus" ? "" : `${old++}`, kind === "minus" ? "" : `${now++}`];
    const text = el("span", "code", highlighted(line.slice(1), counterpart(lines, place)));
    return el("div", `line ${kind}`, numbers.map((n) => el("span", "n", n)), el("span", "sign", line[0]), text);
  };
  const add = (from, to) => {
    for (let start = from; start < to; start += BLOCK_LINES) {
      const rows = lines.slice(start, Math.min(start + BLOCK_LINES, to)).map((line, n) => row(line, start + n));
      box.append(el("div", start ? "block" : "", rows));
    }
    const next = Math.min(lines.length - to, MORE_LINES);
    if (next) box.append(more(`Show ${number(next)} more of ${number(lines.length)} lines`, () => add(to, to + next)));
  };
  add(0, Math.min(lines.length, FIRST_LINES));
  return box;
}

export function diffTotals(lines) {
  const total = (sign) => lines.filter((line) => line[0] === sign).length;
  return [el("span", "added", `+${total("+")}`), el("span", "removed", `−${total("-")}`)];
}

// Where a few lines give way to as many, the line that this one replaces or is replaced by.
function counterpart(lines, place) {
  const sign = lines[place][0];
  if (sign !== "+" && sign !== "-") return null;
  const reach = (from, step, mark) => {
    let length = 0;
    while (length < 10 && lines[from + length * step]?.[0] === mark) length++;
    return length;
  };
  const seam = sign === "-" ? place + reach(place, 1, "-") : place - reach(place, -1, "+") + 1;
  const size = reach(seam, 1, "+");
  if (size === 10 || size !== reach(seam - 1, -1, "-")) return null;
  return lines[sign === "-" ? place + size : place - size].slice(1);
}

function highlighted(text, other) {
  if (other === null || text.length > LONGEST_MARKED) return text;
  const [mine, theirs] = [text, other].map((line) => line.match(/[\p{L}\p{N}]+|./gsu) ?? []);
  const most = Math.min(mine.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < most && mine[head] === theirs[head]) head++;
  while (head + tail < most && mine.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  if (!head && !tail) return text;
  const part = (from, to) => mine.slice(from, to).join("");
  return [part(0, head), el("mark", "", part(head, mine.length - tail)), part(mine.length - tail)];
}
