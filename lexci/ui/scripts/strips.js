// Signals below each other on one time axis: the scope, and an episode that is opened.

const ENDINGS = { trip: "Trip", fault: "Fault", overrun: "Ran late", stop: "Stopped" };
const READINGS = { reference: "reference", proposed: "proposed", base: "existing", overlay: "laid over" };

const HATCH = (() => {
  const size = Math.round(7 * devicePixelRatio), tile = el("canvas", { width: size, height: size }), pen = tile.getContext("2d");
  pen.strokeStyle = faded(VIOLET, 0.5);
  pen.moveTo(0, size);
  pen.lineTo(size, 0);
  pen.stroke();
  return pen.createPattern(tile, "repeat");
})();
const SPANS = { taken_over: { label: "Takeover", fill: HATCH, colour: VIOLET }, shielded: { label: "Shield", fill: faded(RED, 0.12), colour: RED } };

const signalKey = ({ role, name }) => `${role} ${name}`;

// `ranges` has [low, high] under trip, keep and bound.
function levelsOf(ranges) {
  const nouns = { trip: "trip limit", keep: "keep limit", bound: "bound" }, given = Object.entries(ranges).filter(([, ends]) => ends?.some(known));
  return {
    levels: given.flatMap(([kind, ends]) => ends.filter(known).map((at) => ({ kind, at, label: `${nouns[kind]} ${number(at, 6)}` }))),
    remarks: given.map(([kind, ends]) => limitWords(nouns[kind], ends)),
  };
}

function toleranceBand({ x, y, hold }, tolerance) {
  const edge = (by) => ({ kind: "tolerance", x, hold, y: y.map((value) => (known(value) ? value + by : null)) });
  return { edges: [edge(-tolerance), edge(tolerance)], fill: faded(GREEN, 0.16) };
}

// Another part of `whole`: `zoom` times as wide, and `pan` widths later.
function moved([from, to], whole, { zoom = 1, pan = 0 }, narrowest) {
  const width = Math.min(Math.max((to - from) * zoom, narrowest), whole[1] - whole[0]);
  const start = Math.min(Math.max((from + to - width) / 2 + pan * width, whole[0]), whole[1] - width);
  return [start, start + width];
}

const MOVES = [
  ["ArrowLeft", "◀", "Earlier", { pan: -0.25 }], ["-", "−", "Zoom out", { zoom: 2 }],
  ["+", "+", "Zoom in", { zoom: 0.5 }], ["ArrowRight", "▶", "Later", { pan: 0.25 }],
];
const moveButtons = (move, off) => div("control", MOVES.map(([, sign, name, how]) => button(sign, () => move(how), { className: "", ariaLabel: name, title: name, off })));

// Which signals are drawn. Until the user chooses, those are the ones that the task is about.
class Picker {
  constructor(changed) {
    Object.assign(this, { changed, wishes: new Map() });
  }

  // A signal is { role, name, unit, isTracked, isLimited }.
  shown(signals) {
    const of = (role) => signals.filter((signal) => signal.role === role), tracks = signals.some((signal) => signal.isTracked);
    const observed = tracks ? of("observation").filter((signal) => signal.isTracked || signal.isLimited) : of("observation");
    const usual = [...observed.toSorted((a, b) => b.isTracked - a.isTracked || b.isLimited - a.isLimited).slice(0, 3), ...of("action").slice(0, 2)];
    return signals.filter((signal) => this.wishes.get(signalKey(signal)) ?? usual.includes(signal));
  }

  boxes(signals) {
    const shown = this.shown(signals);
    const box = (signal) => el("label", {},
      el("input", { type: "checkbox", checked: shown.includes(signal), onchange: ({ target }) => (this.wishes.set(signalKey(signal), target.checked), this.changed()) }),
      withUnit(signal));
    return signals.length > 0 && el("div", { className: "legend picker", role: "group", ariaLabel: "Signals" }, span("soft", "Signals"), signals.map(box));
  }
}

// A strip is { role, name, unit, lines, band, tolerance, levels, remarks }, with its own signal as the last line.
// A mark is { at, label, cause }, and a span is { kind, from, to }.
class Strips {
  constructor(node, move, select) {
    Object.assign(this, { node, select, rows: new Map() });
    Object.assign(node, { className: "strips", tabIndex: 0, role: "group", ariaLabel: "Signals over time. The arrow keys move, and plus and minus zoom." });
    node.onkeydown = (event) => {
      const found = MOVES.find(([key]) => key === event.key.replace("=", "+"));
      if (found && !event.ctrlKey && !event.metaKey && !event.altKey) event.preventDefault(), move(found[3]);
    };
  }

  draw({ strips, x, xTitle, marks, spans }) {
    const keys = strips.map(signalKey), within = (from, to) => x[0] <= to && from <= x[1];
    [marks, spans] = [marks?.filter(({ at }) => within(at, at)), spans?.filter(({ from, to }) => within(from, to))];
    for (const [key, row] of this.rows) if (!keys.includes(key)) row.chart.remove(), row.node.remove(), this.rows.delete(key);
    strips.forEach((strip, i) => {
      const row = this.rows.get(keys[i]) ?? this.addRow(strip), isLast = i === strips.length - 1;
      if (this.node.children[i] !== row.node) this.node.insertBefore(row.node, this.node.children[i] ?? null);
      const top = i ? 8 : 22, height = (strip.band ? 190 : 120) - (strips.length > 4 ? 16 : 0) + top + (isLast ? 34 : 0);
      row.strip = strip;
      row.chart.draw({ ...strip, x, under: (pen) => drawEvents(pen, marks, spans), over: (pen) => i || drawCaptions(pen, marks, spans) },
        { height, top, xTitle: isLast && xTitle, group: this.node.id });
      this.read(row);
    });
  }

  addRow(strip) {
    const chart = new Chart(`${withUnit(strip)} over time`), side = div("side"), row = { chart, side, node: div("strip", side, chart.node) };
    chart.onCursor = () => this.read(row);
    chart.onSelect = this.select;
    this.rows.set(signalKey(strip), row);
    return row;
  }

  // The values under the pointer, or else the last that are in view.
  read({ chart, side, strip }) {
    const left = chart.plot?.cursor.left, pointed = left >= 0, own = strip.lines.at(-1);
    const at = pointed ? chart.plot.posToVal(left, "x") : Math.min(chart.view.x[1], own.x.at(-1));
    const valueOf = ({ x, y, hold }) => {
      if (at > x.at(-1)) return null;
      let i = x.findLastIndex((place) => place <= at);
      if (pointed && hold < 0 && x[i] < at) i = Math.min(i + 1, x.length - 1);
      return pointed ? y[i] : y.findLast((value, n) => n <= i && known(value));
    };
    const others = strip.lines.filter(({ kind }) => READINGS[kind]).map((line) =>
      `${READINGS[line.kind]} ${number(valueOf(line))}${line.kind === "reference" && strip.tolerance ? ` ±${number(strip.tolerance)}` : ""}`);
    patch(side, el("h3", {}, strip.name), div("value", number(valueOf(own)), " ", el("small", {}, strip.unit)),
      [...others, ...strip.remarks].map((text) => div("", text)));
  }
}

const isBad = ({ cause }) => cause && cause !== "stop";

function drawEvents(pen, marks, spans) {
  for (const { kind, from, to } of spans) pen.shade(SPANS[kind].fill, from, to);
  for (const mark of marks) pen.upright(isBad(mark) ? { stroke: faded(RED, 0.55), width: 6 } : { stroke: GREY, width: 1 }, mark.at);
}

function drawCaptions(pen, marks, spans) {
  for (const mark of marks.filter(({ cause }) => cause)) pen.caption(`${isBad(mark) ? "✕" : "■"} ${mark.label}`, isBad(mark) ? RED : INK, mark.at, "right");
  for (const { kind, from } of spans) pen.caption(SPANS[kind].label, SPANS[kind].colour, from);
  for (const mark of marks.filter(({ cause }) => !cause).reverse()) pen.caption(mark.label, "#5b6876", mark.at);
}

function stripsLegend({ strips, spans }, ...more) {
  const has = (kind) => strips.some(({ lines }) => lines.some((line) => line.kind === kind));
  const names = { observation: "Measured", reference: "Reference", action: "Applied", proposed: "Proposed", base: "Existing controller" };
  return legend([
    ...Object.entries(names).map(([kind, name]) => has(kind) && [specimen(kind), name]),
    strips.some(({ band }) => band) && [swatch(faded(GREEN, 0.25)), "Tolerance"],
    spans.some(({ kind }) => kind === "shielded") && [swatch(SPANS.shielded.fill), "Shield"],
    spans.some(({ kind }) => kind === "taken_over") && [span("swatch hatched"), "Takeover"],
    ...more,
  ]);
}
