// Building the page. Text from agents and servers only ever becomes text nodes.

export const $ = (selector) => document.querySelector(selector);

const UNSEEN = /([^\P{C}\n\t]|[\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/u;
const MOST_MARKS = 500;

export function el(tag, className = "", ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children.flat()) {
    if (typeof child === "string") appendText(node, child);
    else if (child) node.append(child);
  }
  return node;
}

export function button(label, onClick, className = "") {
  const node = el("button", className, label);
  node.type = "button";
  node.addEventListener("click", onClick);
  return node;
}

// A button that is replaced by the rest of something long.
export function more(label, expand) {
  const node = button(label, () => {
    node.closest("article").focus({ preventScroll: true });
    node.remove();
    expand();
  }, "more");
  return node;
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Unlike `replaceChildren`, this leaves alone the nodes that stay, so they keep the focus and a click in progress.
export function setChildren(parent, children) {
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, place) => parent.children[place] === child || parent.insertBefore(child, parent.children[place] ?? null));
}

let pointerDownAt = 0;
document.addEventListener("pointerdown", () => (pointerDownAt = performance.now()), true);

// A click is aimed when the pointer goes down. One that a key made has no `detail`.
export const beganAt = (click) => (click.detail ? pointerDownAt : performance.now());

// Invisible and direction-changing characters are spelled out, so that what a reviewer reads is what would run.
function appendText(node, text) {
  const parts = text.split(UNSEEN);
  if (parts.length > MOST_MARKS) return node.append(plain(text));
  parts.forEach((part, place) => {
    if (place % 2) node.append(el("span", "unseen", spelled(part)));
    else if (part) node.append(part);
  });
}

const spelled = (char) => (char === "\r" ? "\\r" : `\\u{${char.codePointAt(0).toString(16)}}`);

export const plain = (text) => text.split(UNSEEN).map((part, place) => (place % 2 ? spelled(part) : part)).join("");

export function duration(seconds) {
  const whole = Math.max(Math.floor(seconds), 0);
  if (whole < 3600) return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
  return whole < 172800 ? `${Math.floor(whole / 3600)} h` : `${Math.floor(whole / 86400)} d`;
}

// Paths and commands tend to differ at their ends, so the cut is near the start.
export function shortened(text, most = 60) {
  const chars = [...text];
  return chars.length <= most ? text : `${chars.slice(0, most / 4).join("")}…${chars.slice(1 - (most * 3) / 4).join("")}`;
}

export const number = (value) => Number(value).toLocaleString("en", { maximumFractionDigits: 10 });

let toastTimer;

export function toast(text, failed = false) {
  const node = $("#toast");
  node.replaceChildren(el("p", failed ? "failed" : "", text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => node.replaceChildren(), failed ? 6000 : 3500);
}
