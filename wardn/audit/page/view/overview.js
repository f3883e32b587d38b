// Beside the list, while no call is open: who did what, and for one run its budgets, its rules and its events.

import { button, el, more, number, plain } from "./dom.js";
import { go } from "./filters.js";
import { isApproved, proofWords, reviewerOf, tally, whoOf } from "./states.js";

const FIRST_CHARTS = 6;
const COLUMNS = ["calls", "ran", "failed", "refused", "other"];

export function overviewNodes(kinds, about, open) {
  const agents = [...tally(kinds, whoOf)].sort(([, a], [, b]) => b.all - a.all);
  const reviewers = [...tally(kinds.filter(isApproved), (kind) => `${reviewerOf(kind)}\n${kind.proved}`).values()];
  const agentName = (name) => (name ? button(name, () => go({ agent: name }), "more") : "(unnamed)");
  return [
    ...titled("Agents", agents.length > (about ? 1 : 0) && table("agents", ["", ...COLUMNS], agents.map(([name, sum]) => [agentName(name), ...figures(sum)]))),
    ...titled("Approved by", reviewers.length > 0 && table("reviewers", ["", "calls"], reviewers.map(({ first, all }) => [[reviewerOf(first), el("span", "quiet", ` ${proofWords(first)}`)], number(all)]))),
    ...(about ? runNodes(about, open) : []),
  ];
}

const titled = (title, node) => (node ? [el("h3", "", title), node] : []);

function figures({ all, read = 0, ran = 0, failed = 0, refused = 0 }) {
  return [all, read + ran, failed, refused, all - read - ran - failed - refused].map((count) => (count ? number(count) : "–"));
}

function table(id, titles, rows) {
  const head = el("tr", "", titles.map((title) => el("th", "", title)));
  return Object.assign(el("table", "", head, rows.map((cells) => el("tr", "", cells.map((cell) => el("td", "", cell))))), { id });
}

function runNodes(about, open) {
  const events = about.events.map(([seq, text]) => el("li", "", seq ? button(`after #${seq}`, () => open(seq), "more") : el("span", "quiet", "at the start"), el("span", "", text)));
  const idle = about.rules.filter((rule) => !rule.fired).map((rule) => rule.id);
  return [
    ...titled("Budgets", about.budgets.length > 0 && charts(about.budgets)),
    ...titled("Rules", rulesTable(about)),
    idle.length > 0 && el("p", "quiet idle", `Never fired: ${idle.join(", ")}`),
    ...titled("Between calls", events.length > 0 && el("ol", "events", events)),
    about.moreEvents > 0 && el("p", "quiet", `And ${number(about.moreEvents)} more, which “wardn report” lists.`),
    ...titled("Ledger", el("p", "quiet", `${about.ledger} · ${about.chain} · wardn ${about.version} · policy ${about.policy.slice(0, 19)}`)),
  ].filter(Boolean);
}

// A rule has a row for each disposition under which it decided calls, since an edit may have changed it.
function rulesTable({ ends, rules }) {
  const declared = new Map(rules.map((rule) => [rule.id, rule]));
  const rows = [...tally(ends, (end) => `${end.rule}\n${end.disposition}`).values()].map((sum) => {
    const { rule, disposition } = sum.first;
    const { bound, used, reason } = declared.get(rule) ?? {};
    const name = Object.assign(button(rule, () => go({ rule, show: "" }), "more"), { title: plain(reason ?? "") });
    return [[name, el("span", "quiet", ` ${disposition}`, Number.isInteger(bound) && `, ${number(used)} of ${number(bound)} used`)], ...figures(sum)];
  });
  const asides = rules.filter((rule) => rule.fired && !rule.attempts);
  const aside = (rule) => (rule.warnings ? `warned ${number(rule.warnings)}×` : `in ${number(rule.used)} compound`);
  rows.push(...asides.map((rule) => [[rule.id, el("span", "quiet", ` ${aside(rule)}`)], ...COLUMNS.map(() => "")]));
  return rows.length > 0 && table("rules", ["", ...COLUMNS], rows);
}

function charts(budgets) {
  const box = el("div", "charts", budgets.slice(0, FIRST_CHARTS).map(chart));
  if (budgets.length > FIRST_CHARTS) box.append(more(`Show all ${number(budgets.length)}`, () => box.append(...budgets.slice(FIRST_CHARTS).map(chart))));
  return box;
}

function chart({ name, window, used, max, points, ranOut }) {
  const peak = Math.max(...points.map(([, value]) => value));
  const showsLimit = max !== null && max <= 5 * peak; // a limit far above the use would flatten the line
  const top = Math.max(peak, showsLimit ? max : 0) || 1;
  const y = (value) => (100 - (100 * value) / top).toFixed(1);
  const line = `M0,100${points.map(([seq, value]) => `H${((100 * seq) / (points.at(-1)[0] || 1)).toFixed(1)}V${y(value)}`).join("")}`;
  const drawing = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true });
  drawing.append(svg("path", { class: "area", d: `${line}V100Z` }), svg("path", { class: "use", d: line }));
  if (showsLimit) drawing.append(svg("path", { class: "limit", d: `M0,${y(max)}H100` }));
  const caption = el("figcaption", "",
    el("span", "", name, window && ` per ${window}`, ranOut > 0 && el("b", "", ranOut > 1 ? ` ran out ${number(ranOut)} times` : " ran out")),
    el("span", "amount", number(used), max === null ? ", no limit" : ` of ${number(max)}`));
  return el("figure", ranOut ? "bad" : "", caption, drawing);
}

function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}
