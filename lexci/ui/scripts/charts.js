// One plot, on uPlot's canvas, and the lines that it can hold. No two differ only in their colour.

const VIOLET = PALETTE[4];
const LINES = {
  observation: { stroke: BLUE, width: 2 },
  action: { stroke: ORANGE, width: 2 },
  reward: { stroke: GREEN, width: 1.5 },
  info: { stroke: PURPLE, width: 1.5 },
  reference: { stroke: INK, width: 1.25, dash: [7, 4] },
  proposed: { stroke: INK, width: 1.5, dash: [1.5, 3] },
  base: { stroke: GREY, width: 1 },
  overlay: { stroke: PURPLE, width: 2, dash: [4, 2] },
  overlayReference: { stroke: PURPLE, width: 1, dash: [10, 6] },
  tolerance: { stroke: faded(GREEN, 0.45), width: 1 },
  spread: { stroke: faded(BLUE, 0), width: 1 },
  earlier: { stroke: GREY, width: 1.5, dash: [2, 3] },
  trip: { stroke: RED, width: 1.5, dash: [10, 3, 2, 3] },
  keep: { stroke: "#8a5a00", width: 1.25, dash: [10, 3, 2, 3, 2, 3] },
  bound: { stroke: GREY, width: 1, dash: [10, 3, 2, 3] },
};
const DENSE = 400;  // points in view, above which lines are thin
const FAMILY = getComputedStyle(document.body).fontFamily;
const HELD = { 1: uPlot.paths.stepped({ align: 1 }), [-1]: uPlot.paths.stepped({ align: -1 }) };

// uPlot draws on through a gap and clips it, which leaves a false peak where the next value is far away.
const brokenAtGaps = (hold) => (plot, series, first, last) => {
  const [xs, ys, stroke] = [plot.data[0], plot.data[series], new Path2D()];
  for (let i = first, before = null; i <= last; i++) {
    if (hold && before && i < last && ys[i] === ys[i - 1] && ys[i] === ys[i + 1]) continue;
    const point = known(ys[i]) && [plot.valToPos(xs[i], "x", true), plot.valToPos(ys[i], "y", true)];
    if (point && before && hold) stroke.lineTo(...(hold > 0 ? [point[0], before[1]] : [before[0], point[1]]));
    if (point) before ? stroke.lineTo(...point) : stroke.moveTo(...point);
    before = point;
  }
  return { stroke };
};

function specimen(kind) {
  const make = (name, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", name);
    for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
    return node;
  };
  const { stroke, width, dash = [] } = LINES[kind], svg = make("svg", { width: 30, height: 12, "aria-hidden": true });
  svg.append(make("path", { d: "M0 6H30", stroke, "stroke-width": width, "stroke-dasharray": dash.join(" ") }));
  return svg;
}

// A line is { kind, x, y, hold, dots, hasGaps }. With `hold` of 1 a value lasts until the next, and with -1 since the last.
// A view is { lines, band, levels, floor, x: [from, to], under, over }, where the last two draw on the canvas.
class Chart {
  constructor(label) {
    this.node = el("div", { className: "chart", role: "img", ariaLabel: label });
    this.resizing = new ResizeObserver(() => requestAnimationFrame(() => this.fit()));
    this.resizing.observe(this.node);
  }

  // `shape` is all that only a new plot can change.
  draw(view, shape) {
    const lines = [...(view.band?.edges ?? []), ...view.lines];
    const signature = JSON.stringify([shape, view.band?.fill, lines.map(({ kind, hold, dots }) => [kind, hold, dots])]);
    const data = lines.every(({ x }) => x === lines[0].x) ? [lines[0].x, ...lines.map(({ y }) => y)] : uPlot.join(lines.map(({ x, y }) => [x, y]));
    this.view = view;
    if (signature === this.signature) this.plot.setData(data);
    else {
      this.signature = signature;
      this.plot?.destroy();
      this.node.style.height = `${shape.height}px`;
      this.plot = new uPlot(this.options(lines, shape), data, this.node);
    }
    // Without a graphics card, a wide line through many points is most of a frame's work.
    const isDense = data[0].filter((at) => view.x[0] <= at && at <= view.x[1]).length > DENSE;
    lines.forEach(({ kind }, i) => (this.plot.series[i + 1].width = isDense ? 1 : LINES[kind].width));
  }

  fit() {
    const width = this.node.clientWidth;
    if (this.plot && width && width !== this.plot.width) this.plot.setSize({ width, height: this.plot.height });
  }

  remove() {
    this.resizing.disconnect();
    this.plot?.destroy();
    this.plot = null;
  }

  options(lines, { height, top = 8, xTitle, group }) {
    const axis = { font: `12px ${FAMILY}`, stroke: INK, grid: { stroke: RULE, width: 1 }, ticks: { show: false }, gap: 6 };
    const values = (_, marks) => marks.map((mark) => number(mark + 0, 7));
    const pathsOf = (hold, hasGaps) => (hasGaps ? { paths: brokenAtGaps(hold) } : hold && { paths: HELD[hold] });
    const series = lines.map(({ kind, hold, dots, hasGaps }) => ({ ...LINES[kind], ...pathsOf(hold, hasGaps), points: { show: !!dots, size: 6, fill: LINES[kind].stroke } }));
    return {
      width: this.node.clientWidth || 600, height, padding: [top, 20, xTitle ? 0 : 8, 0], legend: { show: false },
      series: [{}, ...series], bands: this.view.band ? [{ series: [2, 1], fill: this.view.band.fill }] : [],
      scales: { x: { time: false, range: () => this.view.x }, y: { range: (_, low, high) => this.rangeOf(low, high) } },
      axes: [
        xTitle ? { ...axis, values, size: 24, space: 70, label: xTitle, labelFont: axis.font, labelSize: 18 } : { ...axis, values: () => [], size: 0, space: 70 },
        { ...axis, values, size: 64, space: 26 },
      ],
      cursor: { y: false, points: { show: false }, drag: { x: !!group, setScale: false, dist: 4 }, bind: { dblclick: () => null }, ...(group && { sync: { key: group } }) },
      hooks: {
        drawAxes: [() => this.paint(this.view.under)],
        draw: [() => this.paint((pen) => (this.view.levels?.forEach((level) => pen.level(level)), this.view.over?.(pen)))],
        setCursor: [() => this.onCursor?.()],
        setSelect: [(plot) => {
          const { left, width } = plot.select;
          if (width > 4) this.onSelect?.([left, left + width].map((at) => plot.posToVal(at, "x")));
          plot.setSelect({ width: 0 }, false);
        }],
      },
    };
  }

  // A distant level would flatten the signal, so it only counts once the signal comes near.
  rangeOf(low, high) {
    if (!known(low)) return [0, 1];
    const reach = (high - low) / 2, levels = this.view.levels ?? [];
    const shown = levels.filter(({ at, always }) => always || (low - reach <= at && at <= high + reach)).map(({ at }) => at);
    const [from, to] = [Math.min(low, ...shown, this.view.floor ?? low), Math.max(high, ...shown)], room = 0.09 * (to - from || Math.abs(to) || 1);
    return [this.view.floor ?? from - room, to + room];
  }

  paint(draw) {
    if (!draw || !this.plot) return;
    this.plot.ctx.save();
    draw(new Pen(this.plot));
    this.plot.ctx.restore();
  }
}

// Draws on a plot in the units of its data. Sizes are in CSS pixels.
class Pen {
  constructor(plot) {
    Object.assign(this, { plot, canvas: plot.ctx, box: plot.bbox, ratio: uPlot.pxRatio, taken: [] });
  }

  x(value) {
    return Math.min(Math.max(this.plot.valToPos(value, "x", true), this.box.left), this.box.left + this.box.width);
  }

  y(value) {
    return this.plot.valToPos(value, "y", true);
  }

  line({ stroke, width, dash = [] }, from, to) {
    Object.assign(this.canvas, { strokeStyle: stroke, lineWidth: width * this.ratio, lineCap: "butt" });
    this.canvas.setLineDash(dash.map((length) => length * this.ratio));
    this.canvas.beginPath();
    this.canvas.moveTo(...from);
    this.canvas.lineTo(...to);
    this.canvas.stroke();
  }

  text(words, colour, x, y, { align = "left", baseline = "bottom", font = "600 11" } = {}) {
    const [weight, size] = font.split(" ");
    Object.assign(this.canvas, { font: `${weight} ${size * this.ratio}px ${FAMILY}`, textAlign: align, textBaseline: baseline });
    Object.assign(this.canvas, { fillStyle: colour, strokeStyle: "#fff", lineWidth: 3 * this.ratio, lineJoin: "round" });
    this.canvas.setLineDash([]);
    this.canvas.strokeText(words, x, y);
    this.canvas.fillText(words, x, y);
  }

  level({ kind, at, label }) {
    const y = this.y(at), { left, top, width, height } = this.box, high = y < top + 14 * this.ratio;
    if (!(top <= y && y <= top + height)) return;
    this.line(LINES[kind], [left, y], [left + width, y]);
    const colour = LINES[kind].stroke === GREY ? "#5b6876" : LINES[kind].stroke;
    this.text(label, colour, left + 4 * this.ratio, y + (high ? 3 : -2) * this.ratio, { baseline: high ? "top" : "bottom" });
  }

  upright(style, at) {
    this.line(style, [this.x(at), this.box.top], [this.x(at), this.box.top + this.box.height]);
  }

  shade(fill, from, to) {
    this.canvas.fillStyle = fill;
    this.canvas.fillRect(this.x(from), this.box.top, Math.max(2 * this.ratio, this.x(to) - this.x(from)), this.box.height);
  }

  // Above the plot, unless an earlier caption is in the way.
  caption(words, colour, at, align = "left") {
    this.canvas.font = `600 ${11 * this.ratio}px ${FAMILY}`;
    const width = this.canvas.measureText(words).width, gap = 3 * this.ratio;
    const wanted = align === "left" ? this.x(at) + gap : this.x(at) - width - gap;
    const x = Math.min(wanted, this.canvas.canvas.width - width);
    if (this.taken.some(([from, to]) => x < to + gap && from - gap < x + width)) return;
    this.taken.push([x, x + width]);
    this.text(words, colour, x, this.box.top - gap);
  }
}
