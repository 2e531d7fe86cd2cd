// The live page asks its own server, beside whatever path it was served from.
const endpoint = (name) => `${location.origin}${location.pathname.replace(/\/?$/, "/")}${name}`;

async function ask(name, options) {
  const response = await fetch(endpoint(name), options), text = await response.text();
  if (!response.ok) throw new Error(text.trim());
  return text;
}

function showStatus(status) {
  const text = (name, key) => ({ name, value: (row) => row[key] });
  $("operations").replaceChildren(...(status.operations.length === 0 ? [el("p", { className: "quiet" }, "No operation.")] : status.operations.map((op) => el("p", {},
    el("strong", {}, op.name), ` (${op.kind}, ${duration(op.elapsed_ns)} so far): ${op.phase}.`, op.waiting_for.length > 0 ? ` Waiting for ${op.waiting_for.join(", ")}.` : ""))));
  $("recent").replaceChildren(table([
    { name: "Start (UTC)", value: (stop) => new Date(stop.start).toISOString().slice(11, 23) },
    { name: "Operation", value: (stop) => stop.operation + (stop.failed ? " (failed)" : "") },
    timeColumn("To safepoint", (stop) => stop.time_to_safepoint_ns), timeColumn("At safepoint", (stop) => stop.at_safepoint_ns), text("Straggler", "straggler"),
  ], status.stops.slice(0, 8)));
  const states = Object.entries(status.states).filter(([, n]) => n > 0).map(([state, n]) => `${count(n)} ${state.replace("_", " ")}`);
  $("states").textContent = [...states, `tasks queued: ${count(status.queued)}`, `slots lent: ${count(status.loans)}`].join(" · ");
  $("workers").replaceChildren(table([text("Id", "id"), text("Worker", "name"), text("State", "state")], status.workers));
  const { recorder } = status;
  $("recorder").hidden = !recorder;
  if (!recorder) return;
  $("losses").textContent = `Recording ${recorder.settings || "nothing"}${recorder.until ? ` until ${new Date(recorder.until).toISOString().slice(11, 19)} UTC` : ""}. ` +
    `${count(recorder.recorded)} events so far; ${count(status.lost)} lost by all subscribers; ${count(recorder.disk_errors)} disk errors.`;
  $("settings").defaultValue = recorder.settings;
}

async function goLive(showReport) {
  $("live").hidden = false;
  $("download").href = endpoint("recording");
  async function refresh() {
    const page = await ask("report");
    await showReport(page.match(/<script id="data"[^>]*>([^<]*)/)[1]);
  }
  $("refresh").onclick = () => refresh().catch(showProblem);
  $("change").onsubmit = async (event) => {
    event.preventDefault();
    const changed = ask(`settings?for=${encodeURIComponent($("until").value)}`, { method: "POST", body: $("settings").value });
    $("changed").textContent = await changed.catch((error) => error.message);
  };
  let failing = false;
  async function poll() {
    try {
      if (!document.hidden || !$("states").textContent) showStatus(JSON.parse(await ask("status")));
      if (failing) $("problem").hidden = true;
      failing = false;
    } catch (error) {
      failing = true;
      showProblem(new Error(`The service does not answer, so this is out of date: ${error.message}`));
    }
    setTimeout(poll, 1000);
  }
  await poll();
  if (!failing && !$("recorder").hidden) await refresh();
}
