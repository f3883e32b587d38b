// Filters, and the wiring between them, the timeline and the list.

const MAX_EVENTS = 1000;

const run = readRun();
const kinds = [...run.kinds.values()];
const filters = byId("filters");
const menus = [...filters.querySelectorAll("select")];
const valuesOf = (name) => [...new Set(kinds.map((kind) => kind[name]))].sort();
const whole = [1, run.calls.at(-1)?.seq ?? 1];
let range = whole;

const list = new CallList();
const timeline = new Timeline(
  valuesOf("server"),
  (first, last) => {
    range = [first, last];
    refresh();
  },
  (server, seq) => {
    const distance = (call) => (call.kind.server === server ? Math.abs(call.seq - seq) : Infinity);
    list.choose(list.calls.reduce((best, call, at) => (distance(call) < distance(list.calls[best]) ? at : best), 0));
    byId("list").scrollIntoView({ block: "nearest" });
  },
);

function refresh() {
  const text = filters.elements.text.value.trim().toLowerCase();
  for (const kind of kinds) {
    kind.wanted = menus.every((menu) => !menu.value || menu.value === kind[menu.name]);
    kind.wanted &&= !(filters.elements.writes.checked && kind.effect === "read");
    kind.found = kind.words.includes(text);
  }
  const calls = run.calls
    .slice(positionOf(run.calls, range[0]), positionOf(run.calls, range[1] + 1))
    .filter(({ seq, kind, args, result }) => {
      return kind.wanted && (kind.found || `${seq}` === text || `${args}\n${result}`.toLowerCase().includes(text));
    });
  const zoom = range === whole ? "" : `, from seq ${number(range[0])} to ${number(range[1])}`;
  byId("count").textContent = `${number(calls.length)} of ${number(run.calls.length)}${zoom}`;
  list.show(calls);
  timeline.show(calls, ...range);
}

for (const menu of menus) {
  const values = valuesOf(menu.name).filter(Boolean);
  for (const value of values) menu.add(new Option(value, value));
  menu.hidden = !values.length;
}
filters.addEventListener("input", refresh);
filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("reset", () => {
  range = whole;
  setTimeout(refresh); // the fields are cleared only after this event
});
for (const button of byId("rules").querySelectorAll("button")) {
  button.addEventListener("click", () => {
    filters.reset();
    filters.elements.rule.value = button.textContent;
    filters.scrollIntoView({ block: "nearest" });
  });
}

const notes = run.events.slice(0, MAX_EVENTS).map(({ after, text }) => [after ? `after seq ${after}` : "at the start", text]);
if (run.events.length > MAX_EVENTS) notes.push(["", `and ${number(run.events.length - MAX_EVENTS)} more`]);
byId("events").hidden = !notes.length;
for (const [when, text] of notes) {
  byId("events").querySelector("ol").append(element("li", "", element("span", "quiet", when), element("span", "", text)));
}

refresh();
