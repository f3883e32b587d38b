// The list of calls. Only the rows in view exist, so its length costs nothing.

const ROW_PIXELS = 28;
const ROWS_IN_VIEW = 17;
const MAX_SCROLL_PIXELS = 8e6; // browsers cap an element's height

class CallList {
  calls = [];
  chosen = null;

  constructor() {
    this.list = byId("list");
    this.list.addEventListener("scroll", () => this.draw());
    this.list.addEventListener("keydown", (event) => {
      const jumps = { ArrowDown: 1, ArrowUp: -1, PageDown: ROWS_IN_VIEW, PageUp: -ROWS_IN_VIEW, End: 1e9, Home: -1e9 };
      if (!(event.key in jumps) || !this.chosen) return;
      event.preventDefault();
      this.choose(positionOf(this.calls, this.chosen.seq) + jumps[event.key]);
    });
  }

  get lastTop() {
    return Math.max(this.calls.length - ROWS_IN_VIEW, 0);
  }

  get pixelsPerRow() {
    return Math.min(ROW_PIXELS, MAX_SCROLL_PIXELS / this.calls.length);
  }

  get top() {
    return Math.min(Math.round(this.list.scrollTop / this.pixelsPerRow), this.lastTop);
  }

  show(calls) {
    this.calls = calls;
    byId("spacer").style.height = `${this.lastTop * this.pixelsPerRow + this.list.clientHeight}px`;
    this.list.scrollTop = 0;
    this.choose(0);
  }

  choose(position) {
    position = Math.max(Math.min(position, this.calls.length - 1), 0);
    this.chosen = this.calls[position];
    const top = Math.min(Math.max(this.top, position - ROWS_IN_VIEW + 1), position);
    this.list.scrollTop = top * this.pixelsPerRow;
    byId("detail").replaceChildren(...(this.chosen ? details(this.chosen) : []));
    this.draw();
  }

  draw() {
    const top = this.top;
    const rows = this.calls.slice(top, top + ROWS_IN_VIEW).map((call, offset) => {
      const { kind } = call;
      const row = element(
        "div",
        `row ${TONES[kind.tone]}`,
        element("span", "", call.seq),
        element("span", "", `${kind.server}/${kind.tool}`),
        element("span", "args", call.args.slice(0, 200)),
        element("span", "", kind.effect),
        element("span", "mark", kind.decision),
        element("span", "", kind.rule),
      );
      row.role = "option";
      row.ariaSelected = call === this.chosen;
      row.addEventListener("click", () => this.choose(top + offset));
      return row;
    });
    byId("rows").replaceChildren(...(rows.length ? rows : [element("p", "", "No calls to show.")]));
  }
}

function details({ seq, kind, args, result, cost }) {
  const fields = [
    [`seq ${seq}`, `${kind.server}/${kind.tool}`],
    ["agent", kind.agent],
    ["arguments", args, "code"],
    ["decision", `${kind.decision} (rule ${kind.rule})`],
    ["reason", kind.reason],
    ["refusal", kind.refusal],
    ["review", kind.review],
    ["warned by", kind.warnings],
    ["effect", `${kind.effect} (${kind.source})`],
    ["declared cost", cost],
    ["undo", kind.outcome && kind.effect !== "read" && (kind.undo || "none recorded")],
    ["outcome", kind.outcome],
    ["start of the result", result, "code"],
  ];
  return fields.flatMap(([name, value, style]) => (value ? [element("dt", "", name), element("dd", style, value)] : []));
}
