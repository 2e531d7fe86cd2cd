const traceColumn = (name, value, openTrace) => ({ name, value, show: (trace) => trace && link(trace, () => openTrace(trace)) });

function showRequests(data, openTrace) {
  const { names, services, notes } = data.requests;
  $("requests-section").hidden = names.length === 0;
  // A name that has only kept requests has no percentiles.
  const percentile = (name, key) => ({ name, value: (row) => row[key], show: (ns, row) => (row.count > 0 ? duration(ns) : "–") });
  $("requests").append(table([
    ...(services > 1 ? [textColumn("Service", "service")] : []), textColumn("Request", "name"),
    { name: "Count", value: (row) => row.count, show: count }, { name: "Failed", value: (row) => row.failed, show: count },
    percentile("Median", "p50_ns"), percentile("p99", "p99_ns"), percentile("p99.9", "p999_ns"), percentile("Longest", "max_ns"),
    timeColumn("Slowest, with kept", (row) => row.slowest.duration_ns), traceColumn("Its trace", (row) => row.slowest.trace_id, openTrace),
  ], names, { sortBy: "Count", page: 15 }));
  $("request-notes").append(...notes.map((note) => el("li", {}, note)));
}

function showInProgress(data, openTrace) {
  const { count: all, oldest, unrecorded = [] } = data.inProgress;
  $("progress-section").hidden = oldest.length === 0;
  const used = (column) => oldest.some((item) => column.value(item) !== "");
  const severalServices = oldest.some((item) => item.service !== oldest[0].service);
  $("progress").append(table([
    timeColumn("Age", (item) => item.age_ns), ...(severalServices ? [textColumn("Service", "service")] : []),
    textColumn("Kind", "kind"), textColumn("Name", "name"), textColumn("State", "state"), textColumn("Worker", "worker"),
    traceColumn("Trace", (item) => item.trace_id ?? "", openTrace),
  ].filter(used), oldest, { sortBy: "Age", page: 10 }));
  const notes = unrecorded.map((what) => `The dump had no room for ${what}.`);
  if (oldest.length < all) notes.unshift(`These are the oldest ${count(oldest.length)} of ${count(all)}.`);
  $("progress-notes").append(...notes.map((note) => el("li", {}, note)));
}
