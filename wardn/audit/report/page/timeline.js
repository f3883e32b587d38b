// One lane for each server. A column stands for one call, or for many, stacked by what became of them.

const COLUMN_PIXELS = 5;
const LEAST_SHARE = 0.09; // of a lane's height: one refusal among a thousand reads must still show

class Timeline {
  constructor(servers, onRange, onPick) {
    this.canvases = new Map(servers.map((server) => [server, element("canvas")]));
    for (const [server, canvas] of this.canvases) {
      const label = Object.assign(element("span", "", server || "(no server)"), { title: server });
      byId("lanes").append(element("div", "lane", label, canvas));
      this.follow(server, canvas, onRange, onPick);
    }
    new ResizeObserver(() => this.draw()).observe(byId("lanes"));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  follow(server, canvas, onRange, onPick) {
    const brush = byId("brush");
    const along = (event) => Math.min(Math.max(event.clientX - canvas.getBoundingClientRect().left, 0), canvas.clientWidth - 1);
    const seqAt = (x) => this.first + Math.floor((x / canvas.clientWidth) * (this.last - this.first + 1));
    let start = null;
    canvas.onpointerdown = (event) => {
      start = along(event);
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      canvas.title = `seq ${number(seqAt(along(event)))}`;
      if (start === null) return;
      brush.hidden = false;
      brush.style.left = `${canvas.offsetLeft + Math.min(start, along(event))}px`;
      brush.style.width = `${Math.abs(start - along(event))}px`;
    };
    canvas.onpointerup = (event) => {
      if (start === null) return;
      const [from, to] = [start, along(event)].sort((a, b) => a - b);
      if (to - from > COLUMN_PIXELS) onRange(seqAt(from), seqAt(to));
      else onPick(server, seqAt(from));
    };
    canvas.onlostpointercapture = () => ([start, brush.hidden] = [null, true]);
  }

  show(calls, first, last) {
    Object.assign(this, { calls, first, last });
    byId("scale").replaceChildren(...[first, last].map((seq) => element("span", "", `seq ${number(seq)}`)));
    this.draw();
  }

  draw() {
    const [any] = this.canvases.values();
    if (!any?.clientWidth) return;
    const span = this.last - this.first + 1;
    const perColumn = Math.ceil(span / Math.ceil(any.clientWidth / COLUMN_PIXELS));
    const counts = new Map([...this.canvases.keys()].map((server) => [server, []]));
    for (const { seq, kind } of this.calls) {
      (counts.get(kind.server)[Math.floor((seq - this.first) / perColumn)] ??= [0, 0, 0, 0])[kind.tone]++;
    }
    const colours = TONES.map((tone) => getComputedStyle(document.querySelector(`.legend .${tone}`)).backgroundColor);
    for (const [server, canvas] of this.canvases) {
      const width = (canvas.width = Math.round(canvas.clientWidth * devicePixelRatio));
      const height = (canvas.height = Math.round(canvas.clientHeight * devicePixelRatio));
      const pen = canvas.getContext("2d");
      const edge = (column) => Math.round((column * perColumn * width) / span);
      const sum = (values) => values.reduce((a, b) => a + b);
      const busiest = counts.get(server).reduce((most, tones) => Math.max(most, sum(tones)), 1);
      counts.get(server).forEach((tones, column) => {
        const shares = tones.map((count) => count && Math.max(count / busiest, LEAST_SHARE));
        const scale = height / Math.max(sum(shares), 1);
        let floor = height;
        shares.forEach((share, tone) => {
          pen.fillStyle = colours[tone];
          pen.fillRect(edge(column), (floor -= share * scale), edge(column + 1) - edge(column) - 1, share * scale);
        });
      });
    }
  }
}
