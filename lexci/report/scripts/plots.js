// Plots, and the parts of a page that hold them. A user's text reaches Plotly only through `inert`.

const undrawn = [];  // Plotly needs an element's width, so it waits until that is on the page

function axis(title, more) {
  const line = { showline: true, linecolor: "#c5cdd6", gridcolor: RULE, zeroline: false };
  return { title: { text: title, standoff: 8 }, ...line, automargin: true, exponentformat: "power", separatethousands: true, minexponent: 6, ...more };
}

function plot(height, traces, layout) {
  const node = el("div", { className: "plot", style: `height: ${height}px` });
  const font = { family: getComputedStyle(document.body).fontFamily, size: 12, color: INK };
  const common = { font, showlegend: false, margin: { l: 60, r: 16, t: 16, b: 44 }, hovermode: "closest" };
  const settings = { responsive: true, displaylogo: false, modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]] };
  undrawn.push(() => Plotly.newPlot(node, traces, { ...common, ...layout }, settings));
  return node;
}

function drawPlots() {
  for (const draw of undrawn.splice(0)) draw();
}

function folded(title, make) {
  const details = el("details", {}, el("summary", {}, title));
  details.ontoggle = () => {
    if (details.children.length === 1) details.append(make());
    drawPlots();
  };
  return details;
}

function fill(id, ...children) {
  const section = document.getElementById(id);
  section.querySelectorAll(".plot").forEach((node) => Plotly.purge(node));
  section.replaceChildren(...children.flat(Infinity).filter(Boolean));
  drawPlots();
}

// Paper has one width, whatever the window's is.
function layOutFor(paper) {
  document.documentElement.classList.toggle("paper", paper);
  for (const node of document.querySelectorAll(".js-plotly-plot")) {
    const size = paper && node.clientWidth ? { width: node.clientWidth, height: node.clientHeight } : { width: null, height: null };
    if (node.clientWidth) Plotly.relayout(node, { ...size, autosize: !paper });
  }
}

addEventListener("beforeprint", () => layOutFor(true));
addEventListener("afterprint", () => layOutFor(false));

function band(x, low, high, colour) {
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  return [{ ...edge, y: low }, { ...edge, y: high, fill: "tonexty", fillcolor: faded(colour, 0.13) }];
}

function line(points, name, colour, width = 2) {
  return {
    ...points, name: inert(name), mode: points.x.length < 30 && width > 1 || points.x.length < 2 ? "lines+markers" : "lines",
    line: { color: colour, width }, marker: { size: 5, color: colour },
    hovertemplate: "%{fullData.name}<br>%{x:,.6~g}: <b>%{y:,.5~g}</b><extra></extra>",
  };
}

function crosses(points, name) {
  return { ...line(points, name, RED), mode: "markers", marker: { symbol: "x-thin", size: 10, line: { color: RED, width: 2 } } };
}

// A reference or an action is `held` until the next step.
function timeSeries(points, held, steps, at) {
  const x = points.steps ?? points.y.map((_, step) => step);
  return { x: (held ? [...x, steps] : x).map(at), y: held ? [...points.y, points.y.at(-1)] : points.y };
}
