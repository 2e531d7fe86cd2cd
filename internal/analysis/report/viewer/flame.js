// Frames are buttons, so the keyboard reaches them. Only those wide enough to see are made.
function showFlames(data) {
  const names = { cpu: "CPU", wall: "Wall (biased)", stragglers: "Stragglers" }, row = 20;
  let nodes = [], zoomed = null;
  const times = (node) => `${node.name}: total ${duration(node.total)} (${share(node.total, nodes[0].total)}), self ${duration(node.self)} (${share(node.self, nodes[0].total)})`;
  const hue = (name) => 8 + ([...name.split(".")[0]].reduce((h, c) => h * 31 + c.charCodeAt(0) | 0, 7) >>> 0) % 44;
  const hasAbove = (node, test) => Boolean(node.parent) && (test(node.parent) || hasAbove(node.parent, test));

  function draw() {
    const query = $("flame-search").value.trim().toLowerCase(), matches = (node) => query !== "" && node.name.toLowerCase().includes(query);
    const visible = nodes.filter((node) => node.total * 400 >= zoomed.total && node.offset < zoomed.offset + zoomed.total && node.offset + node.total > zoomed.offset);
    $("flame").replaceChildren(...visible.map((node) => {
      const tell = () => ($("flame-info").textContent = times(node));
      const button = el("button", {
        className: matches(node) ? "match" : "", title: times(node), onfocus: tell, onpointerenter: tell,
        onclick: () => ((zoomed = node), draw(), node.button.focus({ preventScroll: true })),
        style: {
          top: `${node.depth * row}px`, left: `${(100 * Math.max(node.offset - zoomed.offset, 0)) / zoomed.total}%`,
          width: `${100 * Math.min(node.total / zoomed.total, 1)}%`, background: `hsl(${hue(node.name)} 75% var(--flame-light))`,
        },
      }, node.total * 40 >= zoomed.total ? node.name : "");
      return (node.button = button);
    }));
    $("flame").style.height = `${visible.reduce((depth, node) => Math.max(depth, node.depth + 1), 0) * row}px`;
    const found = nodes.filter((node) => matches(node) && !hasAbove(node, matches)).reduce((sum, node) => sum + node.total, 0);
    $("flame-found").textContent = query && nodes.length > 0 ? `${share(found, nodes[0].total)} matches` : "";
  }

  function choose(view) {
    ({ nodes } = data.flames[view]);
    zoomed = nodes[0];
    for (const button of $("views").children) button.ariaPressed = String(button.value === view);
    $("flame-notes").textContent = data.flames[view].notes.join(" ");
    $("flame-info").textContent = zoomed ? "Choose a frame to zoom in, and one above it to zoom out." : "";
    const functions = new Map();
    for (const node of nodes.slice(1)) {
      const sum = functions.get(node.name) ?? { name: node.name, self: 0, total: 0 };
      sum.self += node.self;
      if (!hasAbove(node, (above) => above.name === node.name)) sum.total += node.total;
      functions.set(node.name, sum);
    }
    const column = (name, key) => ({ name, value: (f) => f[key], show: (ns) => `${duration(ns)} (${share(ns, nodes[0].total)})` });
    $("flame-table").replaceChildren(zoomed ? table([{ name: "Function", value: (f) => f.name }, column("Self", "self"), column("Total", "total")], [...functions.values()], { sortBy: "Self", page: 6 }) : "");
    draw();
  }

  $("views").append(...Object.entries(names).map(([value, name]) => el("button", { value, onclick: () => choose(value) }, name)));
  $("flame-search").oninput = draw;
  choose(Object.keys(names).find((view) => data.flames[view].nodes.length > 0) ?? "cpu");
}
