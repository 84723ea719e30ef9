// Colours and plots. A user's text reaches Plotly only through `inert`.

const PALETTE = ["#1f6fb2", "#d9730d", "#1a936f", "#b0458f", "#6b5bd2", "#8a6a3b", "#2aa7c9", "#7a8591"];
const [BLUE, ORANGE, GREEN, PURPLE] = PALETTE;
const [INK, GREY, RULE, RED] = ["#1c2733", "#8894a1", "#e8ecf0", "#b3261e"];
const faded = (colour, opacity) => colour + Math.round(255 * opacity).toString(16).padStart(2, "0");

// Beyond the palette, each hue lies a golden angle from the last.
function colourOf(index) {
  if (index < PALETTE.length) return PALETTE[index];
  const light = index % 2 ? 0.36 : 0.56, turn = ((index * 137.5) % 360) * (Math.PI / 180);
  const channel = (third) => Math.round(255 * (light + 0.3 * Math.cos(turn - (2 * Math.PI * third) / 3)));
  return `#${[0, 1, 2].map((third) => channel(third).toString(16).padStart(2, "0")).join("")}`;
}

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
