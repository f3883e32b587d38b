// Arguments and results as readable text, however long or nested they are.

import { el, more, number } from "./dom.js";

const FIRST_CHARS = 4000;
const FIRST_FIELDS = 200;
const BLOCK_CHARS = 20000;
const NESTED_LEVELS = 4;

// Each fact is a name and the parts of its value.
export const facts = (known) => el("dl", "facts", known.filter(Boolean).flatMap(([name, ...value]) => [el("dt", "", name), el("dd", "", value)]));

// With a diff below, long text starts folded: the diff says it better.
export function fields(args, folded) {
  const entries = Object.entries(args);
  if (!entries.length) return el("p", "quiet", "None.");
  const list = el("dl", "fields");
  const add = (some) => {
    for (const [name, value] of some) list.append(el("div", "", el("dt", "", name), el("dd", "", readable(value, folded))));
  };
  add(entries.slice(0, FIRST_FIELDS));
  if (entries.length > FIRST_FIELDS) list.append(more(`Show all ${number(entries.length)} arguments`, () => add(entries.slice(FIRST_FIELDS))));
  return list;
}

// Data is shown as JSON, unless that would put escapes into its texts. Then it is taken apart, as far as it is small.
export function readable(value, folded, depth = 0) {
  if (typeof value === "string" && value) return longText(value, folded);
  const compact = JSON.stringify(value);
  if (!compact.includes("\\") || depth === NESTED_LEVELS || compact.split(',"', FIRST_FIELDS).length === FIRST_FIELDS || Object.keys(value).length > FIRST_FIELDS) {
    return el("div", "json", longText(compact.length <= 60 ? compact : JSON.stringify(value, null, 2), folded));
  }
  const part = ([name, inner]) => el("div", "", el("code", "quiet", Array.isArray(value) ? `${Number(name) + 1}.` : name), readable(inner, folded, depth + 1));
  return el("div", "nested", Object.entries(value).map(part));
}

export function longText(text, folded) {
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

// A 64-bit id must not be shown rounded.
export function parseExactly(text) {
  if (!JSON.rawJSON || !/[:,[]-?\d{16}/.test(text)) return JSON.parse(text);
  const inexact = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, context) => (inexact(value) ? JSON.rawJSON(context.source) : value));
}
