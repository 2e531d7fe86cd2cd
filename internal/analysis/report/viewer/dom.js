// Everything from a recording enters the page through textContent or a canvas, and so stays text.

const $ = (id) => document.getElementById(id);

function el(tag, properties = {}, ...children) {
  const { style, ...rest } = properties;
  const node = Object.assign(document.createElement(tag), rest);
  Object.assign(node.style, style);
  node.append(...children.filter((child) => child !== null && child !== ""));
  return node;
}

const link = (text, onclick) => el("button", { className: "link", onclick }, text);
const swatch = (kind) => el("span", { className: "swatch", style: { background: `var(--${kind})` } });
const count = (n) => n.toLocaleString("en");
const share = (part, whole) => `${((100 * part) / Math.max(whole, 1)).toFixed(1)}%`;

function duration(ns, digits = 3) {
  const [unit, size] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, size]) => Math.abs(ns) >= size) ?? ["ns", 1];
  return `${Number((ns / size).toPrecision(digits))} ${unit}`;
}

function showTip(event, text) {
  const tip = $("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8), 0)}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
}

// table shows rows a page at a time. A column is {name, value, show}, where value is what it sorts by.
// With sortBy, which is a column's name, its headers sort it.
function table(columns, rows, { sortBy, page = Infinity } = {}) {
  const head = el("tr"), body = el("tbody"), more = link("", () => ((shown += 5 * page), fill()));
  const align = (column) => (typeof column.value(rows[0]) === "number" ? "number" : "");
  let shown = page;
  function fill() {
    body.replaceChildren(...rows.slice(0, shown).map((row) =>
      el("tr", {}, ...columns.map((c) => el("td", { className: align(c) }, c.show ? c.show(c.value(row), row) : String(c.value(row)))))));
    more.hidden = shown >= rows.length;
    more.textContent = `Show more of ${count(rows.length)}`;
  }
  function sort(column, th) {
    const sign = (th.ariaSort ?? (align(column) ? "ascending" : "descending")) === "ascending" ? -1 : 1;
    for (const other of head.children) other.ariaSort = null;
    th.ariaSort = sign > 0 ? "ascending" : "descending";
    rows = rows.toSorted((a, b) => sign * ((column.value(a) > column.value(b)) - (column.value(a) < column.value(b))));
    fill();
  }
  if (rows.length === 0) return el("p", { className: "quiet" }, "None.");
  for (const column of columns) {
    const th = el("th", { className: align(column) }, sortBy ? link(column.name, () => sort(column, th)) : column.name);
    head.append(th);
    if (column.name === sortBy) sort(column, th);
  }
  fill();
  return el("div", { className: "table" }, el("table", {}, el("thead", {}, head), body), more);
}

const timeColumn = (name, value) => ({ name, value, show: (ns) => duration(ns) });
const textColumn = (name, key) => ({ name, value: (row) => row[key] ?? "" });
