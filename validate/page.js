"use strict";
// Names come from the model, so they only ever become text nodes.
const report = JSON.parse(document.getElementById("data").textContent);
const layers = report.layers.map((layer, index) => ({ ...layer, index }));
const blamed = new Map(report.blame.map((culprit, rank) => [culprit.layer, rank + 1]));
const MOST_DB = 200;
const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  for (const child of children.flat()) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Escapes control characters and bidirectional marks, so that a name cannot change how the page reads.
const visible = (name) =>
  name.replace(/[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (c) => {
    const code = c.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
const orDash = (format) => (value) => (value === null || value === undefined ? "\u2013" : format(value));
const db = orDash((value) => (value === MOST_DB ? "exact" : value === -MOST_DB ? "broken" : `${value.toFixed(1)} dB`));
const number = orDash((value) => {
  const size = Math.abs(value);
  return size !== 0 && (size < 1e-3 || size >= 1e5) ? value.toExponential(1) : String(Number(value.toPrecision(3)));
});
const share = orDash((value) => {
  if (value === 0 || value === 1) return `${100 * value}%`;
  if (value < 1e-4 || value > 0.9999) return value < 0.5 ? "<0.01%" : ">99.99%";
  return `${(100 * value).toFixed(value < 0.01 || value > 0.99 ? 2 : 1)}%`;
});
const span = orDash(([low, high]) => `${number(low)} to ${number(high)}`);
const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? html("code", {}, part) : part));

// The float values, on a logarithmic count, over the range that the quantized tensor can hold.
function histogram(layer, width, height, labelled) {
  const picture = svg("svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img" });
  picture.append(svg("title", {}, `float values ${span(layer.float_range)}, quantized range ${span(layer.quantized_range)}`));
  if (!layer.float_range) return picture;
  const range = layer.quantized_range;
  const spanned = [...layer.float_range, ...(layer.range_used === null ? [] : (range ?? []))];
  const [low, high] = [Math.min(...spanned), Math.max(...spanned)];
  const margin = 3;
  const [top, floor] = labelled ? [16, height - 16] : [0, height];
  const x = (value) => margin + ((width - 2 * margin) * (Math.min(Math.max(value, low), high) - low)) / (high - low || 1);

  if (range) {
    const band = { x: x(range[0]) - 1, y: top, width: x(range[1]) - x(range[0]) + 2, height: floor - top };
    picture.append(svg("rect", { ...band, fill: "var(--range)", "fill-opacity": 0.18, stroke: "var(--range)" }));
  }
  const { start, width: step, counts } = layer.histogram;
  const tallest = Math.log1p(Math.max(...counts));
  const paths = { "var(--so-far)": "", "var(--bad)": "" };
  counts.forEach((count, bin) => {
    if (count === 0) return;
    const [from, to] = [start + bin * step, start + (bin + 1) * step];
    const isOutside = range && layer.saturated > 0 && (from > range[1] || to < range[0]);
    const tall = Math.max(1, ((floor - top - 2) * Math.log1p(count)) / tallest).toFixed(1);
    const wide = Math.max(x(to) - x(from), 1).toFixed(2);
    paths[isOutside ? "var(--bad)" : "var(--so-far)"] += `M${x(from).toFixed(2)} ${floor}v-${tall}h${wide}v${tall}z`;
  });
  for (const [colour, d] of Object.entries(paths)) picture.append(svg("path", { d, fill: colour }));
  if (labelled) {
    picture.append(
      svg("text", { x: 0, y: height - 3 }, number(low)),
      svg("text", { x: width / 2, y: height - 3, "text-anchor": "middle" }, "float values, log count"),
      svg("text", { x: width, y: height - 3, "text-anchor": "end" }, number(high)),
      svg("text", { x: 0, y: 11, style: "fill: var(--range)" }, range ? `${layer.dtype} holds ${span(range)}` : ""),
    );
  }
  return picture;
}

const card = (layer, ...lines) =>
  html("div", { class: "card" }, html("div", {}, lines.map((line) => html("p", {}, line))), histogram(layer, 380, 96, true));
const heading = (layer) => [html("b", { class: "name" }, visible(layer.tensor)), html("span", { class: "soft" }, ` ${layer.op} `)];

function drawVerdict() {
  byId("verdict").append(report.verdict);
  for (const warning of report.warnings) byId("warnings").append(html("p", { class: "warning" }, warning));
  report.blame.forEach((culprit, rank) => {
    const layer = layers[culprit.layer];
    byId("blame").append(
      card(
        layer,
        [`${rank + 1}. `, ...heading(layer), html("span", { class: "bad" }, culprit.cause)],
        [html("b", {}, "Why: "), culprit.evidence],
        [html("b", {}, "Alone: "), `with only this layer quantized, the worst output is ${db(layer.alone_sqnr_db)}`],
        [html("b", {}, "Try: "), ...withCode(culprit.advice === report.blame[rank - 1]?.advice ? "the same" : culprit.advice)],
      ),
    );
  });
  const { command, option } = report.remedy;
  if (option) byId("remedy").append(html("p", {}, withCode(`To widen them, give ${command}:`)), html("pre", {}, option));
}

function drawOutputs() {
  const outputs = Object.entries(report.outputs);
  const columns = [
    ["SQNR", "sqnr_db", db],
    ["needed", "min_sqnr_db", db],
    ["cosine", "cosine", (value) => value.toFixed(6)],
    ["max error", "max_error", number],
    ["saturated", "saturated", share],
    ["range used", "range_used", share],
    ["agreement", "agreement", share],
    ["top-1 agreement", "top1_agreement", share],
    ["accuracy", "accuracy", share],
    ["float accuracy", "float_accuracy", share],
  ].filter(([, key]) => outputs.some(([, output]) => key in output));
  const row = (name, cells) => html("tr", {}, html("td", { class: "name" }, visible(name)), cells);
  byId("outputs").append(html("tr", {}, html("th", { class: "left" }, "output"), columns.map(([title]) => html("th", {}, title))));
  for (const [name, output] of outputs) {
    const mark = (key) => (key === "sqnr_db" && output.sqnr_db < output.min_sqnr_db ? { class: "bad" } : {});
    byId("outputs").append(row(name, columns.map(([, key, format]) => html("td", mark(key), format(output[key])))));
  }
  for (const [name, mean] of Object.entries(report.metrics)) {
    byId("outputs").parentNode.append(html("p", {}, `${visible(name)}: ${Number(mean.toPrecision(6))}`));
  }
}

let chosen = null;
let moveCursor = () => {};

function choose(layer) {
  chosen?.row.classList.remove("chosen");
  chosen = layer;
  layer.row.classList.add("chosen");
  moveCursor();
  const errors = (figures) => `${db(figures.sqnr_db)}, cosine ${figures.cosine.toFixed(5)}, max error ${number(figures.max_error)}`;
  byId("detail").replaceChildren(
    card(
      layer,
      [`#${layer.index + 1} `, ...heading(layer), html("span", { class: "soft" }, `${layer.dtype}[${layer.shape}]`)],
      [html("b", {}, "So far: "), errors(layer.accumulated)],
      [html("b", {}, "Own: "), errors(layer.own)],
      [html("b", {}, "Float values: "), `${span(layer.float_range)}; ${share(layer.saturated)} saturate`],
      [html("b", {}, "Nodes: "), html("span", { class: "name" }, layer.sources.map(visible).join(", ") || "none")],
    ),
  );
}

// SQNRs that are off the scale, as those of exact and broken layers are, are drawn at the plot's border.
function drawPlot() {
  const [width, height, left, top, bottom] = [byId("plot").clientWidth, 250, 40, 18, 22];
  const measured = layers.flatMap((layer) => [layer.accumulated.sqnr_db, layer.own.sqnr_db]).filter((value) => Math.abs(value) < 120);
  const low = 10 * Math.floor(Math.max(-40, measured.reduce((a, b) => Math.min(a, b), 0)) / 10);
  const high = 10 * Math.ceil(measured.reduce((a, b) => Math.max(a, b), 30) / 10);
  const pitch = (width - left) / Math.max(layers.length, 1);
  const x = (index) => left + pitch * (index + 0.5);
  const y = (value) => top + ((height - top - bottom) * (high - Math.min(Math.max(value, low), high))) / (high - low);
  const upright = (index, style) => svg("line", { x1: x(index), x2: x(index), y1: top, y2: height - bottom, ...style });

  const plot = svg("svg", { width, height, role: "img", "aria-label": "SQNR of each layer" });
  for (let value = low; value <= high; value += high - low > 80 ? 20 : 10) {
    plot.append(svg("line", { x1: left, x2: width, y1: y(value), y2: y(value), stroke: "var(--line)" }));
    plot.append(svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, String(value)));
  }
  const every = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000].find((count) => count * pitch > 45) ?? 5000;
  for (let count = every; count <= layers.length; count += every) {
    const anchor = x(count - 1) > width - 15 ? "end" : "middle";
    plot.append(svg("text", { x: x(count - 1), y: height - 5, "text-anchor": anchor }, String(count)));
  }
  for (const [index, rank] of blamed) {
    plot.append(upright(index, { stroke: "var(--bad)", "stroke-width": 2, opacity: 0.6 }));
    plot.append(svg("text", { x: x(index), y: 12, "text-anchor": "middle", style: "fill: var(--bad); font-weight: 700" }, String(rank)));
  }
  const r = Math.min(Math.max(pitch / 3, 1.4), 3.5);
  for (const layer of layers) plot.append(svg("circle", { cx: x(layer.index), cy: y(layer.own.sqnr_db), r, fill: "var(--own)" }));
  const points = layers.map((layer) => `${x(layer.index)},${y(layer.accumulated.sqnr_db)}`).join(" ");
  plot.append(svg("polyline", { points, fill: "none", stroke: "var(--so-far)", "stroke-width": 1.8, "stroke-linejoin": "round" }));

  const cursor = plot.appendChild(upright(0, { stroke: "var(--ink)", "stroke-dasharray": "3 3" }));
  moveCursor = () => chosen && cursor.setAttribute("transform", `translate(${x(chosen.index) - x(0)})`);
  moveCursor();
  const under = (event) => layers[Math.floor((event.clientX - plot.getBoundingClientRect().left - left) / pitch)];
  plot.onmousemove = (event) => under(event) && choose(under(event));
  plot.onclick = (event) => under(event)?.row.scrollIntoView({ block: "nearest" });
  byId("plot").replaceChildren(plot);
}

function drawLayers() {
  const columns = [
    { title: "#", key: (layer) => layer.index + 1, format: String },
    { title: "tensor", key: (layer) => layer.tensor, format: visible, kind: "name" },
    { title: "op", key: (layer) => layer.op, format: String, kind: "left" },
    { title: "type", key: (layer) => layer.dtype, format: String, kind: "left" },
    { title: "so far", key: (layer) => layer.accumulated.sqnr_db, format: db },
    { title: "own", key: (layer) => layer.own.sqnr_db, format: db },
    { title: "alone", key: (layer) => layer.alone_sqnr_db, format: db },
    { title: "cosine", key: (layer) => layer.accumulated.cosine, format: (value) => value.toFixed(4) },
    { title: "max error", key: (layer) => layer.accumulated.max_error, format: number, worst: -1 },
    { title: "saturated", key: (layer) => layer.saturated, format: share, worst: -1 },
    { title: "range used", key: (layer) => layer.range_used, format: share },
  ];
  const body = html("tbody", {});
  for (const layer of layers) {
    const cells = columns.map((column) => html("td", { class: column.kind ?? "" }, column.format(column.key(layer))));
    const kind = blamed.has(layer.index) ? "blamed" : "";
    layer.row = body.appendChild(html("tr", { class: kind, tabindex: 0 }, cells, html("td", {}, histogram(layer, 140, 20, false))));
    layer.row.onclick = layer.row.onfocus = () => choose(layer);
    layer.text = [layer.tensor, layer.op, layer.dtype, ...layer.sources].map(visible).join("\n").toLowerCase();
  }

  // The first click puts the worst first. Layers with no figure stay last.
  const sortBy = (column, header) => {
    const sign = { ascending: -1, descending: 1 }[header.getAttribute("aria-sort")] ?? column.worst ?? 1;
    for (const other of headers) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const compare = (a, b) => (a === null || b === null ? (a === null) - (b === null) : sign * ((a > b) - (a < b)));
    for (const layer of [...layers].sort((a, b) => compare(column.key(a), column.key(b)))) body.append(layer.row);
  };
  const headers = columns.map((column) => {
    const header = html("th", column.kind ? { class: "left" } : {}, html("button", {}, column.title));
    header.onclick = () => sortBy(column, header);
    return header;
  });
  byId("layers").append(html("thead", {}, html("tr", {}, headers, html("th", { class: "left" }, "values and range"))), body);

  byId("search").oninput = () => {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    for (const layer of layers) layer.row.hidden = !words.every((word) => layer.text.includes(word));
    byId("count").textContent = `${layers.filter((layer) => !layer.row.hidden).length} of ${layers.length} layers`;
  };
  byId("search").oninput();
}

function drawUnmatched() {
  for (const [model, names] of Object.entries(report.unmatched)) {
    if (names.length === 0) continue;
    const title = html("summary", {}, `Tensors only in the ${model} model: ${names.length}`);
    byId("unmatched").append(html("details", {}, title, html("pre", {}, names.map(visible).join("\n"))));
  }
}

drawVerdict();
drawOutputs();
drawLayers();
drawPlot();
drawUnmatched();
if (layers.length > 0) choose(layers[layers.length - 1]);
addEventListener("resize", drawPlot);
