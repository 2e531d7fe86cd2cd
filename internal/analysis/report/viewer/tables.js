function showFindings(data, timeline, openStop) {
  function open(finding) {
    const stop = data.stops.find((stop) => stop.id === finding.stop && stop.start === finding.start);
    if (stop) return openStop(stop);
    timeline.search(($("search").value = finding.trace));
    timeline.reveal(finding);
    $("timeline").focus();
  }
  $("findings").append(...data.findings.map((finding) => el("li", {},
    el("div", {}, el("h3", {}, finding.title), el("p", {}, finding.text), finding.next ? el("p", { className: "next" }, finding.next) : null),
    el("button", { onclick: () => open(finding) }, "Show"))));
  if (data.findings.length === 0) {
    const slowest = data.userEvents.toSorted((a, b) => b.max_ns - a.max_ns)[0];
    const request = data.requests.names.toSorted((a, b) => b.slowest.duration_ns - a.slowest.duration_ns)[0];
    const open = data.inProgress.oldest.find((item) => item.kind === "request");
    const text = [
      `No stop was slow, and no request ${open ? "that has ended " : ""}stands out.`,
      request && `The slowest request was ${request.name}, at ${duration(request.slowest.duration_ns)}.`,
      open && `The oldest request in progress is ${open.name}, at ${duration(open.age_ns)} so far.`,
      slowest && `The longest of your events was ${slowest.name}, at ${duration(slowest.max_ns)}.`,
    ].filter(Boolean).join(" ");
    $("findings").append(el("li", { className: "calm" }, el("p", {}, text)));
  }
  $("notes").append(...data.notes.map((note) => el("li", {}, note)));
}

// histogram draws counts from bucket first up to last, which are the edges of decades.
function histogram(data, title, counts, first, last, kind) {
  const edge = (i) => 10 ** (i / data.perDecade), most = Math.max(...counts);
  // On a log scale, so that one slow stop among thousands can be seen.
  const bars = counts.slice(first, last).map((n, i) => el("span", {
    title: `${count(n)} from ${duration(edge(first + i), 2)} to ${duration(edge(first + i + 1), 2)}`,
    style: { height: `${(100 * Math.log1p(n)) / Math.log1p(most)}%`, background: `var(--${kind})` },
  }));
  const axis = [];
  for (let i = first; i < last; i += data.perDecade) axis.push(el("span", {}, duration(edge(i))));
  return el("div", {}, el("p", { className: "quiet" }, title),
    el("div", { className: "bars", role: "img", ariaLabel: title }, ...bars), el("div", { className: "axis quiet" }, ...axis));
}

function showStops(data, openStop) {
  $("stops-section").hidden = data.operations.length === 0;
  const busiest = data.operations.toSorted((a, b) => b.at_safepoint.total_ns + b.time_to_safepoint.total_ns - a.at_safepoint.total_ns - a.time_to_safepoint.total_ns);
  for (const op of busiest) {
    const { TimeToSafepoint: arrive, Pause: pause } = data.distributions[op.name], used = (_, i) => arrive[i] + pause[i] > 0, step = data.perDecade;
    const first = step * Math.floor(arrive.findIndex(used) / step), last = step * (1 + Math.floor(arrive.findLastIndex(used) / step));
    const percentiles = (s) => `median ${duration(s.p50_ns)}, p99 ${duration(s.p99_ns)}, most ${duration(s.max_ns)}`;
    $("distributions").append(el("div", { className: "card" },
      el("h3", {}, `${op.name}: ${count(op.at_safepoint.count)} stop${op.at_safepoint.count === 1 ? "" : "s"}${op.failed ? `, ${count(op.failed)} failed` : ""}`),
      histogram(data, `Time to safepoint: ${percentiles(op.time_to_safepoint)}`, arrive, first, last, "late"),
      histogram(data, `Pause length; its function alone: ${percentiles(op.at_safepoint)}`, pause, first, last, "held")));
  }
  $("stops").append(table([
    { name: "Stop", value: (stop) => stop.id, show: (id, stop) => link(String(id), () => openStop(stop)) },
    { name: "Start (UTC)", value: (stop) => stop.start, show: data.clock },
    { name: "Operation", value: (stop) => stop.operation + (stop.error && " (failed)") },
    timeColumn("Length", (stop) => stop.length), timeColumn("To safepoint", (stop) => stop.arrive),
    timeColumn("At safepoint", (stop) => stop.run), timeColumn("Release", (stop) => stop.release),
    { name: "Straggler", value: (stop) => (stop.stragglers.length > 0 ? lateText(stop.stragglers[0]) : "") },
  ], data.stops, { sortBy: "Length", page: 10 }));
}

function showEvents(data) {
  $("events-section").hidden = data.userEvents.length === 0;
  $("events").append(table([
    { name: "Event", value: (type) => type.name }, { name: "Count", value: (type) => type.count, show: count },
    ...[["Total", "total_ns"], ["Median", "p50_ns"], ["p99", "p99_ns"], ["p99.9", "p999_ns"], ["Longest", "max_ns"]].map(([name, key]) => timeColumn(name, (type) => type[key])),
  ], data.userEvents, { sortBy: "Total", page: 15 }));
}
