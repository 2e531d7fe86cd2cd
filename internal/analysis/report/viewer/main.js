function showProblem(error) {
  Object.assign($("problem"), { hidden: false, textContent: error.message });
}

async function showReport(packed) {
  const data = await unpack(packed), run = data.runs.at(-1);
  $("report").replaceChildren($("sections").content.cloneNode(true));
  if (run) {
    document.title = `Fermata: ${run.program}`;
    const runs = data.runs.length > 1 ? ` and ${data.runs.length - 1} earlier` : "";
    $("about").textContent = `${run.program} (pid ${run.pid}${runs}) on ${run.host} · ${duration(data.length)} from ${data.start.slice(0, 19).replace("T", " ")} UTC · ${count(data.events)} events`;
  }
  const timeline = new Timeline(data);
  function openStop(stop) {
    timeline.search(($("search").value = ""));
    timeline.select(stop, true);
    $("detail").focus({ preventScroll: true });
    $("timeline-section").scrollIntoView();
  }
  showFindings(data, timeline, openStop);
  function openTrace(trace) {
    timeline.search(($("search").value = trace));
    $("timeline-section").scrollIntoView();
  }
  showRequests(data, openTrace);
  showInProgress(data, openTrace);
  showStops(data, openStop);
  showEvents(data);
  showFlames(data);
}

const embedded = $("data").textContent;
(embedded ? showReport(embedded) : goLive(showReport)).then(() => (document.body.dataset.ready = ""), showProblem);
