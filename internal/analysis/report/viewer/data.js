// unpack turns what data.go wrote into objects.
async function unpack(base64) {
  const binary = atob(base64), bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const data = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  for (const key in data) data[key] ??= [];
  data.inProgress.oldest ??= [];
  const text = data.texts;

  const stops = data.stops.map(([id, start, arrive, run, release, operation, caller, error, next]) => ({
    id, start, arrive, run, release, length: arrive + run + release, attempts: [], stragglers: [],
    operation: text[operation], caller: text[caller], error: text[error], next: text[next],
  }));
  for (const [row, offset, length] of data.attempts) stops[row].attempts.push({ start: stops[row].start + offset, length });

  const lanes = new Map();
  function place(workerID, name, item) {
    const key = `${workerID} ${name}`;
    if (!lanes.has(key)) lanes.set(key, { name, workerID, items: [], late: 0, busy: 0, hasRequests: false });
    item.lane = lanes.get(key);
    item.lane.items.push(item);
    item.lane[item.kind === "late" ? "late" : "busy"] += item.length;
    item.lane.hasRequests ||= item.kind === "request";
    return item;
  }
  for (const [row, offset, length, workerID, worker, cause, where, poll, stack] of data.stragglers) {
    const stop = stops[row];
    stop.stragglers.push(place(workerID, text[worker], {
      kind: "late", what: `for ${stop.operation}`, start: stop.start + offset, length, stop, trace: "",
      cause: text[cause].replace("_", " "), where: text[where], poll: text[poll], stack: text[stack],
    }));
  }
  const activity = data.activity.map(([start, length, workerID, worker, kind, what, trace]) =>
    place(workerID, text[worker], { start, length, kind: text[kind], what: text[what], trace: text[trace] }));
  for (const lane of lanes.values()) lane.items.sort((a, b) => layers.indexOf(a.kind) - layers.indexOf(b.kind) || a.start - b.start);

  for (const flame of Object.values(data.flames)) {
    const path = [];
    flame.nodes = (flame.nodes ?? []).map(([depth, name, total, self]) => {
      const parent = path[depth - 1], node = { depth, name: text[name], total, self, parent, offset: parent?.filled ?? 0 };
      node.filled = node.offset;
      if (parent) parent.filled += total;
      return (path[depth] = node);
    });
  }
  return {
    ...data, activity,
    stops: stops.sort((a, b) => a.start - b.start),
    lanes: [...lanes.values()].sort((a, b) => b.late - a.late || b.hasRequests - a.hasRequests || b.busy - a.busy),
    process: data.process.map(([start, length, cycles, cpu, pause, latency, processors, throttled]) => ({ start, length, cycles, cpu, pause, latency, processors, throttled })),
    clock: (ns) => new Date(Date.parse(data.start) + ns / 1e6).toISOString().slice(11, 23),
  };
}

// The kinds of item in a lane. Later ones are drawn over earlier ones.
const layers = ["unfinished", "request", "span", "running", "queued", "blocked", "held", "late", "event"];
