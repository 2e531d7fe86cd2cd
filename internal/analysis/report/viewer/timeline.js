// The timeline is one canvas the size of what is visible, over an empty element that gives
// it a scroll bar, so ten thousand lanes cost no more than twenty.
class Timeline {
  static row = 22;
  static labels = 170;
  static maxRows = 14;

  constructor(data) {
    Object.assign(this, { data, lanes: data.lanes, box: $("timeline"), canvas: $("timeline").firstElementChild, selected: null, trace: "" });
    const bar = (share) => Math.max(Math.min(share, 1), 0.12);
    this.footers = [
      { name: "GC", kind: "gc", items: data.process.filter((p) => p.cycles > 0), height: (p) => bar((2 * p.cpu) / (p.length * p.processors)),
        tip: (p) => `${p.cycles} GC cycles in ${duration(p.length)}\n${duration(p.cpu)} of CPU, ${duration(p.pause)} paused` },
      { name: "Waits for a processor", kind: "queued", items: data.process.filter((p) => p.latency >= 2e6), height: (p) => bar(p.latency / 4e7),
        tip: (p) => `Goroutines waited up to ${duration(p.latency)} to run` },
      { name: "CPU throttling", kind: "late", items: data.process.filter((p) => p.throttled > 0), height: (p) => bar(p.throttled / p.length),
        tip: (p) => `Throttled for ${duration(p.throttled)} in ${duration(p.length)}` },
    ];
    const shown = new Set(data.lanes.flatMap((lane) => lane.items.map((item) => item.kind)));
    if (data.stops.length > 0) shown.add("held");
    $("legend").append(...layers.filter((kind) => shown.has(kind)).map((kind) => el("span", {}, swatch(kind), { late: "straggler", event: "your event" }[kind] ?? kind)));
    this.listen();
    this.layOut();
    this.show(0, data.length);
  }

  layOut() {
    this.rows = Math.max(Math.min(this.lanes.length, Timeline.maxRows), 1);
    this.box.style.height = this.canvas.style.height = `${(2 + this.rows + this.footers.length) * Timeline.row}px`;
    this.box.lastElementChild.style.height = `${Math.max(this.lanes.length - this.rows, 0) * Timeline.row}px`;
  }

  get firstLane() { return Math.round(this.box.scrollTop / Timeline.row); }
  get plotWidth() { return Math.max(this.canvas.clientWidth - Timeline.labels, 1); }
  x(t) { return Timeline.labels + ((t - this.from) / this.span) * this.plotWidth; }
  time(x) { return this.from + ((x - Timeline.labels) / this.plotWidth) * this.span; }

  show(from, span) {
    this.span = Math.min(Math.max(span, 1000), Math.max(this.data.length, 1000));
    this.from = Math.max(Math.min(from, this.data.length - this.span), 0);
    $("range").textContent = `${duration(this.span)} shown`;
    this.draw();
  }

  zoom(factor, around = this.from + this.span / 2) {
    const span = Math.max(this.span * factor, 1000);
    this.show(around - ((around - this.from) * span) / this.span, span);
  }

  reveal({ start, length, lane }) {
    if (lane) this.box.scrollTop = Math.max(this.lanes.indexOf(lane), 0) * Timeline.row;
    this.show(start - length / 2, length * 2);
  }

  select(stop, reveal) {
    this.selected = stop;
    showStop(this.data, stop);
    if (reveal) this.reveal({ ...stop, lane: stop.stragglers[0]?.lane });
    this.draw();
  }

  // search takes a trace id, or its start, or a whole traceparent; or else part of a lane's name.
  search(text) {
    const query = text.trim().toLowerCase(), id = query.match(/[0-9a-f]{32}/)?.[0] ?? query;
    const items = id.length >= 6 ? this.data.activity.filter((item) => item.trace.startsWith(id)) : [];
    const lanes = new Set(items.map((item) => item.lane));
    this.trace = items.length > 0 ? id : "";
    this.lanes = this.data.lanes.filter((lane) => (this.trace ? lanes.has(lane) : lane.name.toLowerCase().includes(query)));
    $("found").textContent = !query ? "" : this.trace ? `${count(items.length)} events` : `${count(this.lanes.length)} lanes`;
    this.layOut();
    this.draw();
    if (!this.trace) return;
    const start = items.reduce((t, item) => Math.min(t, item.start), Infinity), end = items.reduce((t, item) => Math.max(t, item.start + item.length), 0);
    this.reveal({ start, length: end - start });
    showItems(this.data, `Trace ${id}`, items, (item) => this.reveal(item));
  }

  draw() {
    const { row, labels } = Timeline, width = this.canvas.clientWidth, height = this.canvas.clientHeight;
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const g = this.canvas.getContext("2d"), style = getComputedStyle(this.canvas), colors = {};
    const color = (name) => (colors[name] ??= style.getPropertyValue(`--${name}`));
    g.scale(devicePixelRatio, devicePixelRatio);
    g.font = `12px ${style.fontFamily}`;
    g.textBaseline = "middle";
    const painted = new Map(); // the last rectangle of each colour, since most items fall on one pixel
    const paint = (kind, start, length, y, h, alpha = 1) => {
      if (start > this.from + this.span || start + length < this.from) return;
      const left = Math.round(Math.max(this.x(start), labels)), w = Math.max(Math.round(Math.min(this.x(start + length), width)) - left, 1);
      const key = `${left} ${w} ${alpha}`, layer = kind + y;
      if (painted.get(layer) === key) return;
      painted.set(layer, key);
      Object.assign(g, { fillStyle: color(kind), globalAlpha: alpha });
      g.fillRect(left, y, w, h);
    };
    const label = (text, y, kind) => {
      Object.assign(g, { fillStyle: color(kind), globalAlpha: 1 });
      g.fillText(text.length > 25 ? `${text.slice(0, 24)}…` : text, 4, y + row / 2, labels - 10);
    };

    const lanes = this.lanes.slice(this.firstLane, this.firstLane + this.rows), top = 2 * row, bottom = top + this.rows * row;
    g.fillStyle = color("stripe");
    for (let i = 0; i < this.rows; i += 2) g.fillRect(0, top + i * row, width, row);
    this.drawAxis(g, color, width, height);
    for (const y of [top, bottom]) g.fillRect(0, y, width, 1);

    label("Stops", row, "quiet");
    for (const stop of this.data.stops) {
      const ran = stop.start + stop.arrive;
      if (stop === this.selected) paint("accent", stop.start, stop.length, row, bottom - row, 0.1);
      if (stop.stragglers.length > 0) paint("late", stop.start, stop.arrive, row + 9, 4);
      for (const { start, length } of [...stop.attempts, { start: ran, length: stop.run + stop.release }]) {
        paint("held", start, length, row + 4, row - 8);
        if (length * this.plotWidth >= this.span / 2) paint("held", start, length, top, bottom - top, 0.18);
      }
    }
    lanes.forEach((lane, i) => {
      const y = top + i * row;
      label(lane.name, y, lane.late > 0 ? "late" : "ink");
      for (const item of lane.items) {
        const thin = item.kind === "event" && lane.workerID !== 0, faded = this.trace && !item.trace.startsWith(this.trace);
        paint(item.kind, item.start, item.length, thin ? y + row - 5 : y + 4, thin ? 3 : row - 10, faded ? 0.25 : 1);
      }
    });
    this.footers.forEach((footer, i) => {
      const y = bottom + i * row;
      label(footer.name, y, "quiet");
      for (const item of footer.items) paint(footer.kind, item.start, item.length, y + row - 2 - footer.height(item) * (row - 4), footer.height(item) * (row - 4), 0.8);
    });
  }

  drawAxis(g, color, width, height) {
    const rough = (this.span * 110) / this.plotWidth, power = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].find((n) => n * power >= rough) * power;
    const digits = Math.min(Math.ceil(Math.log10((this.from + this.span) / step)) + 1, 15);
    for (let t = Math.ceil(this.from / step) * step; this.x(t) < width; t += step) {
      g.fillStyle = color("quiet");
      g.fillText(t === 0 ? "0" : duration(t, Math.max(digits, 3)), this.x(t) + 4, Timeline.row / 2);
      g.fillStyle = color("line");
      g.fillRect(Math.round(this.x(t)), 4, 1, height);
    }
  }

  // hit returns what is under the pointer: its tip, and its stop or item if it has one.
  hit({ offsetX: x, offsetY: y }) {
    const t = this.time(x), slack = (2 * this.span) / this.plotWidth, line = Math.floor(y / Timeline.row) - 2;
    const under = (item) => t >= item.start - slack && t <= item.start + item.length + slack;
    const lane = line >= 0 && line < this.rows && this.lanes[this.firstLane + line];
    if (x < Timeline.labels) return { tip: lane && `${lane.name}${lane.workerID ? `, worker ${lane.workerID}` : ""}` };
    if (line >= this.rows) {
      const footer = this.footers[line - this.rows], item = footer?.items.find(under);
      return { tip: item && footer.tip(item) };
    }
    const found = lane ? lane.items.filter(under) : [];
    const item = found.find((item) => item.kind === "late") ?? found.findLast((item) => item.kind !== "event" && item.kind !== "running") ?? found.at(-1);
    const stop = item?.stop ?? ((!item || item.kind === "held") && this.data.stops.filter(under).sort((a, b) => b.length - a.length)[0]);
    if (item) return { stop, item, tip: [`${item.kind} ${item.what}: ${duration(item.length)}`, item.stop ? lateText(item) : lane.name, item.trace].filter(Boolean).join("\n") };
    return { stop, tip: stop && `Stop ${stop.id}: ${stop.operation}, ${duration(stop.length)}` };
  }

  step(by) {
    const { stops } = this.data, at = stops.indexOf(this.selected);
    const stop = at < 0 ? stops.find((stop) => stop.start >= this.from) : stops[at + by];
    if (stop) this.select(stop, true);
  }

  listen() {
    const { canvas, box } = this;
    let drag = null;
    canvas.onpointerdown = (event) => {
      drag = { x: event.clientX, from: this.from, moved: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (drag && Math.abs(event.clientX - drag.x) > 3) drag.moved = true;
      if (drag?.moved) this.show(drag.from - ((event.clientX - drag.x) / this.plotWidth) * this.span, this.span);
      showTip(event, !drag && this.hit(event).tip);
    };
    canvas.onpointerup = (event) => {
      const { stop, item } = drag?.moved ? {} : this.hit(event);
      drag = null;
      if (stop) this.select(stop, false);
      else if (item) showItems(this.data, item.lane.name, [item], (item) => this.reveal(item));
    };
    canvas.onpointerleave = canvas.onpointercancel = (event) => showTip(event, (drag = null));
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(Math.max(Math.min(event.deltaY, 50), -50) / 120), this.time(event.offsetX));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.show(this.from + (event.deltaX / this.plotWidth) * this.span, this.span);
      else return;
      event.preventDefault();
    }, { passive: false });
    const pan = (share) => () => this.show(this.from + share * this.span, this.span);
    const keys = {
      "+": () => this.zoom(0.5), "=": () => this.zoom(0.5), "-": () => this.zoom(2), 0: () => this.show(0, this.data.length),
      ArrowLeft: pan(-0.2), ArrowRight: pan(0.2), n: () => this.step(1), p: () => this.step(-1),
    };
    box.onkeydown = (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    };
    $("zoom-in").onclick = keys["+"];
    $("zoom-out").onclick = keys["-"];
    $("zoom-all").onclick = keys[0];
    $("search").oninput = (event) => this.search(event.target.value);
    box.onscroll = window.onresize = () => this.draw();
    (this.scheme = matchMedia("(prefers-color-scheme: dark)")).onchange = () => this.draw();
  }
}
