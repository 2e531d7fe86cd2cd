// The live page asks its own server, beside whatever path it was served from.
const endpoint = (name) => `${location.origin}${location.pathname.replace(/\/?$/, "/")}${name}`;

// The session is in sessionStorage, which outlives a reload and, unlike a cookie, belongs to one port.
const sessionKey = () => `fermata ${endpoint("")}`;
const ticketInAddress = () => location.hash.match(/^#ticket=([\w.]+)/)?.[1];

class NotAuthorized extends Error {
  constructor(why) {
    super(`${why} To get in, run: fermata open ${endpoint("")}`);
  }
}

async function request(name, options, pass = sessionStorage.getItem(sessionKey())) {
  // The host's own authorization may let a browser in that has no session.
  const response = await fetch(endpoint(name), { ...options, headers: pass ? { "Fermata-Pass": pass } : {} });
  if (response.status === 401) throw new NotAuthorized(pass ? "This tab's session has ended, or the service has restarted." : "This page needs the service's token.");
  if (!response.ok) throw new Error((await response.text()).trim());
  return response;
}

const ask = async (name, options, pass) => (await request(name, options, pass)).text();

// useTicket exchanges the ticket in a link from "fermata open" for a session.
async function useTicket() {
  const ticket = ticketInAddress();
  if (!ticket) return;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    sessionStorage.setItem(sessionKey(), await ask("session", { method: "POST" }, ticket));
  } catch (error) {
    if (!(error instanceof NotAuthorized)) throw error;
    if (!sessionStorage.getItem(sessionKey())) throw new NotAuthorized("This link has been used, or has expired.");
  }
}

// A plain link could not carry the session.
async function download() {
  const href = URL.createObjectURL(await (await request("recording")).blob());
  el("a", { href, download: "recording.fermata" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

let usesWorkers = false;

function showStatus(status) {
  $("operations").replaceChildren(...(status.operations.length === 0 ? [el("p", { className: "quiet" }, "No operation.")] : status.operations.map((op) => el("p", {},
    el("strong", {}, op.name), ` (${op.kind}, ${duration(op.elapsed_ns)} so far): ${op.phase}.`, op.waiting_for.length > 0 ? ` Waiting for ${op.waiting_for.join(", ")}.` : ""))));
  $("recent").replaceChildren(table([
    { name: "Start (UTC)", value: (stop) => new Date(stop.start).toISOString().slice(11, 23) },
    { name: "Operation", value: (stop) => stop.operation + (stop.failed ? " (failed)" : "") },
    timeColumn("To safepoint", (stop) => stop.time_to_safepoint_ns), timeColumn("At safepoint", (stop) => stop.at_safepoint_ns), textColumn("Straggler", "straggler"),
  ], status.stops.slice(0, 8)));
  const states = Object.entries(status.states).filter(([, n]) => n > 0).map(([state, n]) => `${count(n)} ${state.replace("_", " ")}`);
  $("states").textContent = [...states, `tasks queued: ${count(status.queued)}`, `slots lent: ${count(status.loans)}`].join(" · ");
  $("workers").replaceChildren(table([textColumn("Id", "id"), textColumn("Worker", "name"), textColumn("State", "state")], status.workers));
  const { recorder } = status;
  // Once shown they stay, since a service whose workers are short-lived often has none.
  usesWorkers ||= !recorder || status.workers.length + status.operations.length + status.stops.length > 0;
  $("synchronizers").hidden = !usesWorkers;
  $("recorder").hidden = !recorder;
  if (!recorder) return;
  $("losses").textContent = `Recording ${recorder.settings || "nothing"}${recorder.until ? ` until ${new Date(recorder.until).toISOString().slice(11, 19)} UTC` : ""}. ` +
    `${count(recorder.recorded)} events so far; ${count(status.lost)} lost by all subscribers; ${count(recorder.disk_errors)} disk errors.`;
  $("settings").defaultValue = recorder.settings;
}

async function goLive(showReport) {
  // A link pasted into this tab changes only the fragment, which loads nothing.
  addEventListener("hashchange", () => ticketInAddress() && location.reload());
  await useTicket();
  $("download").onclick = () => download().catch(showProblem);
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
      $("live").hidden = false;
      if (failing) $("problem").hidden = true;
      failing = false;
    } catch (error) {
      failing = true;
      if (error instanceof NotAuthorized) return showProblem(error);
      showProblem(new Error(`The service does not answer, so this is out of date: ${error.message}`));
    }
    setTimeout(poll, 1000);
  }
  await poll();
  if (!failing && !$("recorder").hidden) await refresh();
}
