function showDetail(...children) {
  $("detail").replaceChildren(...children.filter(Boolean));
  $("detail").hidden = false;
}

const lateText = (late) => [late.lane.name, late.cause, late.where && `in ${late.where}`].filter(Boolean).join(" · ");

function showStop(data, stop) {
  const phases = [["to safepoint", stop.arrive, "late"], ["at safepoint", stop.run, "held"], ["release", stop.release, "running"]];
  const held = stop.attempts.reduce((sum, attempt) => sum + attempt.length, 0);
  const attempts = `${stop.attempts.length} attempt${stop.attempts.length === 1 ? "" : "s"}`;
  showDetail(
    el("h3", {}, `Stop ${stop.id}: ${stop.operation}, ${duration(stop.length)}`),
    el("p", { className: "quiet" }, `At ${data.clock(stop.start)} UTC${stop.caller && `, requested from ${stop.caller}`}. Before its function, ${attempts} held punctual workers for ${duration(held)}.`),
    el("div", { className: "phases" }, ...phases.map(([, ns, kind]) => el("span", { style: { flex: String(ns), background: `var(--${kind})` } }))),
    el("p", { className: "tools" }, ...phases.map(([name, ns, kind]) => el("span", {}, swatch(kind), `${name} ${duration(ns)}\u2003`))),
    stop.error && el("p", {}, `It failed: ${stop.error}`),
    stop.next && el("p", { className: "next" }, stop.next),
    ...stop.stragglers.flatMap((late) => [
      el("h3", {}, `Late by ${duration(late.length)}: ${lateText(late)}`),
      late.poll && el("p", { className: "quiet" }, `It reached a safe point in ${late.poll}. Its stack while late:`),
      el("pre", { tabIndex: 0, className: "stack" }, late.stack || "No stack was taken in time."),
    ]),
  );
}

function showItems(data, title, items, reveal) {
  showDetail(el("h3", {}, title), table([
    { name: "Start (UTC)", value: (item) => data.clock(item.start), show: (text, item) => link(text, () => reveal(item)) },
    timeColumn("Length", (item) => item.length),
    { name: "Worker", value: (item) => (item.lane.workerID ? item.lane.name : "") },
    { name: "What", value: (item) => `${item.kind} ${item.what}`, show: (text, item) => el("span", {}, swatch(item.kind), text) },
    { name: "Trace", value: (item) => item.trace },
  ], items.toSorted((a, b) => a.start - b.start), { page: 20 }));
}
