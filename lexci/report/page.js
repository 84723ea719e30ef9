// Draws the report. A user's text reaches the page only as a text node, and Plotly through `inert`.
"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const runs = report.runs;
const PALETTE = ["#1f6fb2", "#d9730d", "#1a936f", "#b0458f", "#6b5bd2", "#8a6a3b", "#2aa7c9", "#7a8591"];
const [BLUE, ORANGE, GREEN, PURPLE] = PALETTE;
const [INK, GREY, RULE, RED] = ["#1c2733", "#8894a1", "#e8ecf0", "#b3261e"];
const NONE = "–";

// Words and numbers

const known = (value) => value !== null && value !== undefined;
const inert = (text) => text.replace(/[&<>%$]/g, (c) => `&#${c.charCodeAt(0)};`);
const count = (value) => Math.round(value ?? 0).toLocaleString("en");
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share) => (known(share) ? `${+(100 * share).toPrecision(3)}%` : NONE);
const withUnit = (value) => (value.unit ? `${value.name} [${value.unit}]` : value.name);
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const sum = (values) => values.reduce((a, b) => a + (b ?? 0), 0);
const faded = (colour, opacity) => colour + Math.round(255 * opacity).toString(16).padStart(2, "0");

function number(value, digits = 4) {
  if (!known(value)) return NONE;
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return value.toExponential(2);
  return size >= 10 ** digits ? count(value) : value.toLocaleString("en", { maximumSignificantDigits: digits });
}

function timeUnit(seconds) {
  const units = [[7200, 3600, "h"], [120, 60, "min"], [1, 1, "s"], [1e-3, 1e-3, "ms"], [0, 1e-6, "µs"]];
  return units.find(([from]) => (seconds || 1) >= from).slice(1);
}

function duration(seconds) {
  if (!known(seconds)) return NONE;
  const [size, unit] = timeUnit(Math.abs(seconds));
  return `${number(seconds / size, 3)} ${unit}`;
}

function median(values) {
  const sorted = values.toSorted((a, b) => a - b), middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2;
}

// Parts of the page

function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const div = (className, ...children) => el("div", { className }, children);
const note = (...sentences) => el("p", {}, sentences.filter(Boolean).join(" "));
const head = (title, ...controls) => div("head", el("h2", {}, title), controls);
const swatch = (colour) => el("span", { className: "swatch", style: `background: ${colour}` });
const stroke = (colour, style) => el("span", { className: "stroke", style: `border-color: ${colour}; border-top-style: ${style}` });
const legend = (entries) => div("legend", entries.filter(Boolean).map((entry) => el("span", {}, entry)));
const panel = (title, remark, body) => div("", el("h3", {}, title), remark && note(remark), body);
const code = (text) => el("code", {}, text);
const keyCode = (text) => el("code", { className: "key" }, text);

function tiles(entries) {
  const tile = ([name, value, remark]) => div("", el("dt", {}, name), el("dd", {}, value), el("dd", {}, remark));
  return el("dl", { className: "tiles" }, entries.filter(Boolean).map(tile));
}

// A column is [title, cell of a row, whether it is text]. One with nothing in it is left out.
function table(rows, columns) {
  const used = columns.filter(([, cell]) => rows.some((row) => cell(row) !== NONE));
  const cell = (tag, isText, content) => el(tag, { className: isText ? "" : "number" }, content);
  return div("scroll", el("table", {},
    el("tr", {}, used.map(([title, , isText]) => cell("th", isText, title))),
    rows.map((row) => el("tr", {}, used.map(([, make, isText]) => cell("td", isText, make(row)))))));
}

function buttons(names, chosen, choose) {
  const button = (name, i) => el("button", { ariaPressed: `${i === chosen}`, onclick: () => choose(i) }, name);
  return names.length > 1 && div("", names.map(button));
}

function menu(label, names, chosen, choose) {
  const options = names.map((name, i) => el("option", { selected: i === chosen }, name));
  const select = el("select", { onchange: () => choose(select.selectedIndex) }, options);
  return names.length > 1 && el("label", {}, label, select);
}

function folded(title, make) {
  const details = el("details", {}, el("summary", {}, title));
  details.ontoggle = () => {
    if (details.children.length === 1) details.append(make());
    drawPlots();
  };
  return details;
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

function fill(id, ...children) {
  const section = document.getElementById(id);
  section.querySelectorAll(".plot").forEach((node) => Plotly.purge(node));
  section.replaceChildren(...children.flat(Infinity).filter(Boolean));
  drawPlots();
}

// The runs side by side

// Beyond the palette, each hue lies a golden angle from the last.
function colourOf(index) {
  if (index < PALETTE.length) return PALETTE[index];
  const light = index % 2 ? 0.36 : 0.56, turn = ((index * 137.5) % 360) * (Math.PI / 180);
  const channel = (third) => Math.round(255 * (light + 0.3 * Math.cos(turn - (2 * Math.PI * third) / 3)));
  return `#${[0, 1, 2].map((third) => channel(third).toString(16).padStart(2, "0")).join("")}`;
}

report.groups.forEach((group, g) => {
  group.runs = group.runs.map((index) => runs[index]);
  group.colour = colourOf(g);
  group.shown = true;
  for (const run of group.runs) run.colour = group.colour;
});
for (const run of runs) {
  run.settings = new Map(run.settings);
  run.offline = run.settings.get("training.schedule") === "offline";
  run.benchSeconds = 3600 * sum([run.hours.running, run.hours.resetting]);
  for (const columns of [run.training, run.validation, ...run.earlier_validation]) {
    if (run.period && columns.steps) columns.plant_seconds = columns.steps.map((steps) => steps * run.period);
  }
  if (run.period && run.best) run.best.plant_seconds = run.best.steps * run.period;
}
const scored = runs.filter((run) => run.best);
// Returns on different targets cannot be compared, so these get no common best and no common plot.
const targets = [...new Set(runs.map((run) => run.target).filter(Boolean))], mixed = targets.length > 1;
const seeds = report.groups.some((group) => group.runs.length > 1);
const leader = (mixed ? null : scored.toSorted((a, b) => b.best.return_mean - a.best.return_mean)[0]) ?? runs[0];
const named = (run) => el("span", {}, swatch(run.colour), run.name);
const total = (some, ...keys) => sum(some.flatMap((run) => keys.map((key) => run.bench.counts[key])));
const reached = (run) => (run.offline ? plural(run.best.trained.updates, "update") : plural(run.best.trained.steps, "step"));

function statusOf(run) {
  // These two add nothing to the status, and a sweep stops its runs as an operator does.
  if (["", "interrupt", "operator"].includes(run.doing)) return run.status;
  return run.status === "finished" ? `finished at stop.${run.doing}` : `${run.status}: ${run.doing}`;
}

function showOverview() {
  const several = runs.length > 1, inAll = several ? " in all" : "";
  const best = mixed ? null : leader.best, offline = runs.every((run) => run.offline);
  const setting = (key) => (run) => run.settings.get(key) ?? NONE;
  const spread = (group) => group.runs.filter((run) => run.best).map((run) => run.best.return_mean);
  const seeded = report.groups.filter((group) => spread(group).length);
  fill("overview",
    head("Summary"),
    tiles([
      !mixed && ["Best validation return", number(best?.return_mean),
        best ? `${several ? `${leader.name}, ` : ""}after ${reached(leader)}`
          : runs.some((run) => run.validation.trips?.every(Boolean)) ? "each round had a trip" : "no round has scored"],
      known(best?.success_rate) && ["Success rate", percent(best.success_rate), `of that round's ${plural(best.episodes, "episode")}`],
      offline ? [`Updates${inAll}`, count(sum(runs.map((run) => run.updates))), "on recordings alone"]
        : [`Training steps${inAll}`, count(sum(runs.map((run) => run.steps))), plural(sum(runs.map((run) => run.episodes)), "episode")],
      [`Bench time${inAll}`, duration(sum(runs.map((run) => run.benchSeconds))),
        runs.some((run) => run.bench.minions.some((minion) => minion.hardware)) ? "running and resetting" : "no step on hardware"],
      [`Trips${inAll}`, count(total(runs, "trip")), "episodes that crossed a limit"],
      [`Faults${inAll}`, count(total(runs, "fault", "overrun")), "episodes that a failure ended"],
    ]),
    table(runs, [
      ["Run", named, true],
      ["Status", (run) => el("span", { className: run.status === "failed" ? "problem" : "" }, statusOf(run)), true],
      ["Target", (run) => (mixed && run.target ? el("span", {}, run.target) : NONE), true],
      ["Algorithm", (run) => setting("algorithm.name")(run).toUpperCase(), true],
      ["Seed", setting("seed")],
      ["Steps", (run) => (run.offline ? NONE : count(run.steps))],
      ["Best return", (run) => number(run.best?.return_mean)],
      ["Reached after", (run) => (run.best ? reached(run) : NONE)],
      ["Success", (run) => percent(run.best?.success_rate)],
      ["Bench time", (run) => duration(run.benchSeconds)],
      ["Wall time", (run) => duration(run.wall_seconds)],
      ["Trips", (run) => count(total([run], "trip"))],
      ["Faults", (run) => count(total([run], "fault", "overrun"))],
    ]),
    seeded.some((group) => spread(group).length > 1) && panel("Best return over seeds", "", table(seeded, [
      ["Config", (group) => el("span", {}, swatch(group.colour), group.label), true],
      ["Runs", (group) => count(spread(group).length)],
      ["Median", (group) => number(median(spread(group)))],
      ["Lowest", (group) => number(Math.min(...spread(group)))],
      ["Highest", (group) => number(Math.max(...spread(group)))],
    ])),
    runs.map((run) => run.problems.map((text) => el("p", { className: "problem" }, `${run.name}: ${text}`))));
}

const AXES = [
  { name: "Steps", title: "Training steps", column: "steps" },
  { name: "Bench time", title: "Bench time", column: "bench_hours", seconds: 3600 },
  { name: "Plant time", title: "Training steps × period", column: "plant_seconds", seconds: 1 },
  { name: "Wall time", title: "Wall time", column: "wall_seconds", seconds: 1 },
  { name: "Updates", title: "Updates", column: "updates" },
].map((along) => {
  const largest = Math.max(0, ...runs.flatMap((run) => [run.training, run.validation].map((t) => t[along.column]?.at(-1) ?? 0)));
  if (!along.seconds) return { ...along, largest, factor: 1 };
  const [size, unit] = timeUnit(largest * along.seconds);
  return { ...along, largest, factor: along.seconds / size, title: `${along.title} [${unit}]` };
}).filter((along) => along.largest > 0 || (along.column === "steps" && !runs.some((run) => run.offline)));

function curve(columns, along, name) {
  const rows = (columns[name] ?? []).map((_, i) => i).filter((i) => known(columns[name][i]) && known(columns[along.column]?.[i]));
  return { x: rows.map((i) => columns[along.column][i] * along.factor), y: rows.map((i) => columns[name][i]) };
}

function valueAt({ x, y }, place) {
  const next = x.findIndex((value) => value >= place);
  if (!next) return y[0];
  return y[next - 1] + ((y[next] - y[next - 1]) * (place - x[next - 1])) / (x[next] - x[next - 1]);
}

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

function groupTraces(group, along, source, name) {
  const drawn = group.runs.map((run) => ({ run, ...curve(run[source], along, name) })).filter(({ x }) => x.length);
  if (drawn.length === 1) {
    const [{ run, x, y }] = drawn;
    const [low, high] = ["return_min", "return_max"].map((extreme) => curve(run[source], along, extreme).y);
    const banded = name === "return_mean" && runs.length <= 3 && !seeds;
    return [...(banded ? band(x, low, high, group.colour) : []), line({ x, y }, run.name, group.colour)];
  }
  const from = Math.max(...drawn.map(({ x }) => x[0])), to = Math.min(...drawn.map(({ x }) => x.at(-1)));
  const all = [...new Set(drawn.flatMap(({ x }) => x))].filter((x) => from <= x && x <= to).sort((a, b) => a - b);
  const shared = all.filter((_, i) => (all.length - 1 - i) % Math.ceil(all.length / 500) === 0);
  const values = shared.map((place) => drawn.map((one) => valueAt(one, place)));
  return [
    ...drawn.map(({ run, x, y }) => line({ x, y }, run.name, faded(group.colour, 0.45), 1)),
    ...(shared.length ? [
      ...band(shared, values.map((v) => Math.min(...v)), values.map((v) => Math.max(...v)), group.colour),
      line({ x: shared, y: values.map(median) }, `Median of ${group.label}`, group.colour, 2.5),
    ] : []),
  ];
}

function trippedRounds(run, along) {
  const returns = run.validation.return_mean?.map((value, i) => (run.validation.trips?.[i] ? value : null));
  const points = curve({ ...run.validation, returns }, along, "returns");
  const marker = { symbol: "x-thin", size: 9, line: { color: RED, width: 2 } };
  return points.x.length ? [{ ...line(points, `Round of ${run.name} with a trip`, RED), mode: "markers", marker }] : [];
}

function earlierScorings(run, along, name) {
  const dotted = (points) => ({ ...line(points, `${run.name}, scored under other conditions`, GREY), line: { color: GREY, width: 1.5, dash: "dot" } });
  return run.earlier_validation.map((columns) => curve(columns, along, name)).filter(({ x }) => x.length).map(dotted);
}

function curvePanel(groups, along, [source, name, title, remark, format]) {
  const traces = groups.flatMap((group) => groupTraces(group, along, source, name));
  const earlier = source !== "validation" ? [] : groups.flatMap((group) => group.runs).flatMap((run) => earlierScorings(run, along, name));
  if (earlier.length) remark += " A dotted line was scored under other conditions, before a change, and cannot be compared with the rest.";
  traces.push(...earlier);
  if (!traces.length) return null;
  if (source === "validation" && name === "return_mean") {
    const shown = groups.flatMap((group) => group.runs), crosses = shown.flatMap((run) => trippedRounds(run, along));
    traces.push(...crosses);
    if (crosses.length) remark += " A round with a cross had a trip, and cannot be the best.";
    for (const run of shown.filter((one) => known(one.best?.[along.column]))) {
      const point = { x: [run.best[along.column] * along.factor], y: [run.best.return_mean] };
      const marker = { symbol: "star", size: 14, color: "#fff", line: { color: run.colour, width: 1.5 } };
      traces.push({ ...line(point, `Best policy of ${run.name}`, run.colour), marker });
    }
  }
  return panel(title, remark, plot(320, traces, { xaxis: axis(along.title, { rangemode: "tozero" }), yaxis: axis("", format) }));
}

const RETURNS = [
  ["validation", "return_mean", "Validation return", "The mean of each round, without noise. A star marks the best policy."],
  ["training", "return_mean", "Training return", "With exploration noise."],
  ["validation", "success_rate", "Success rate", "Of the validation episodes.", { tickformat: ".0%", range: [-0.03, 1.03] }],
];
const DIAGNOSTICS = Object.entries({
  critic_loss: "Critic loss", actor_loss: "Actor loss", q_mean: "Mean Q value", value_mean: "Mean value",
  td_error: "TD error", temperature: "Temperature", entropy: "Entropy [nats]", kl: "KL divergence [nats]",
  noise_distance: "Distance of parameter noise", gate_gain: "Gain estimated by the gate", updates_per_step: "Updates per step",
}).map((entry) => ["training", ...entry]);

function showCurves(chosen) {
  const along = AXES[chosen], shown = report.groups.filter((group) => group.shown);
  const targetOf = (group) => (mixed ? group.runs[0].target : "");
  const panels = (list) => [...new Set(shown.map(targetOf))].flatMap((target) => {
    const groups = shown.filter((group) => targetOf(group) === target);
    const drawn = list.map((entry) => curvePanel(groups, along, entry)).filter(Boolean);
    return drawn.length ? [mixed && el("h3", { className: "target" }, target || "No target"), div("grid", drawn)] : [];
  });
  const toggle = (group) => el("label", {},
    el("input", { type: "checkbox", checked: group.shown, onchange: () => ((group.shown = !group.shown), showCurves(chosen)) }),
    swatch(group.colour), group.label);
  const returns = along ? panels(RETURNS) : [];
  const diagnosed = along && runs.some((run) => DIAGNOSTICS.some(([, name]) => run.training[name]));
  const diagnostics = () => div("", panels(DIAGNOSTICS));
  fill("curves",
    head("Learning curves", buttons(AXES.map(({ name }) => name), chosen, showCurves)),
    !shown.length ? null : !returns.length ? note(diagnosed ? "No episode has been scored, so only the learner's own figures are shown." : "Nothing has been logged yet.")
      : seeds ? note("Runs that differ only in their seed share a colour. The thick line is their median and the band their range, as far as all of them have got.")
      : runs.length <= 3 && note("A band spans the lowest to the highest return of a single episode."),
    runs.length > 1 && legend(report.groups.map(toggle)),
    returns,
    diagnosed && (returns.length ? folded("The learner's own figures", diagnostics) : diagnostics()));
}

// One run

function episodeCaption(run, episode) {
  const source = run.episode_source, own = run.best && source.version === run.policy.version;
  const which = {
    validation: `The ${episode.rank} of ${plural(source.episodes, "validation episode")} of ${own ? "the best policy" : "the newest validated policy"} (version ${source.version}).`,
    training: "There is no validation episode, so this is the last of the training, with its exploration noise.",
    recorded: "The policy has run on no target. This is the last of the recordings that it learned from.",
  }[source.kind];
  const span = plural(episode.steps, "step") + (run.period ? ` (${duration(episode.steps * run.period)})` : "");
  return note(which, `Return ${number(episode.return)} in ${span}${episode.minion && `, on ${episode.minion}`}.`,
    known(episode.success) && (episode.success ? "It succeeded." : "It did not succeed."),
    episode.cause ? `It ended in a ${episode.cause}${episode.detail && `: ${episode.detail}`}.` : episode.terminated && "The task itself ended it.",
    episode.left_out && `${plural(episode.left_out, "more signal")} would not fit here; lexci export writes them all.`);
}

// A distant line flattens the signal. So a far bound is only named, and with `fit` a far limit too.
function limitsOf(signal, fit) {
  const values = [...signal.trace.y, ...(signal.reference?.y ?? [])].filter(known);
  const low = Math.min(...values), high = Math.max(...values);
  const reach = !fit && (signal.role === "action" || signal.whole) ? Infinity : (high - low) / 2;
  const near = (value) => known(value) && low - reach <= value && value <= high + reach;
  const words = (noun, [from, to]) => known(from) && known(to) ? `${noun}s ${number(from, 6)} to ${number(to, 6)}`
    : known(from) ? `lower ${noun} ${number(from, 6)}` : known(to) ? `upper ${noun} ${number(to, 6)}` : "";
  const [bounds, trips] = [[signal.low, signal.high], signal.limits ?? []];
  return {
    lines: [...bounds.filter(near).map((at) => [at, GREY]), ...trips.filter(fit ? near : known).map((at) => [at, RED])],
    text: words("trip limit", trips) || words("bound", bounds),
  };
}

function signalsPlot(episode, time, fit) {
  const columns = episode.plots.length > 7 ? 2 : 1, rows = Math.ceil(episode.plots.length / columns);
  const traces = [], layout = { shapes: [], annotations: [], margin: { l: 64, r: 16, t: 8, b: 44 } };
  episode.plots.forEach((signal, i) => {
    const [column, row] = [Math.floor(i / rows), i % rows], n = i ? i + 1 : "";
    const [left, right] = columns === 1 ? [0, 1] : column ? [0.535, 1] : [0, 0.465];
    const top = 1 - (row + 0.22) / rows, last = row === rows - 1 || i === episode.plots.length - 1;
    const held = signal.role !== "observation", limits = limitsOf(signal, fit);
    const colour = { observation: BLUE, action: ORANGE, reward: GREEN, info: PURPLE }[signal.role];
    const add = (trace, name, style) => {
      const steps = trace.steps ?? trace.y.map((_, step) => step);
      // An action lasts until the next step.
      const x = [...steps, ...(held ? [episode.steps] : [])].map(time.at), y = [...trace.y, ...(held ? [trace.y.at(-1)] : [])];
      const shape = held || signal.whole ? "hv" : "linear";
      traces.push({ ...line({ x, y }, name, colour), mode: "lines", line: { color: colour, width: 1.6, shape, ...style }, xaxis: `x${n}`, yaxis: `y${n}` });
    };
    if (signal.base) add(signal.base, `${signal.name}, existing controller`, { color: GREY, width: 1.2 });
    if (signal.reference) add(signal.reference, `${signal.name}, reference`, { color: INK, width: 1.2, shape: "hv" });
    if (signal.proposed) add(signal.proposed, `${signal.name}, proposed`, { color: INK, width: 1, dash: "dot" });
    add(signal.trace, withUnit(signal));
    layout[`xaxis${n}`] = axis(last ? time.title : "", {
      domain: [left, right], anchor: `y${n}`, showticklabels: last, automargin: false,
      ...(i ? { matches: "x" } : { range: [time.at(0), time.at(episode.steps)] }),
    });
    const few = signal.whole && known(signal.low) && signal.high - signal.low <= 5;
    layout[`yaxis${n}`] = axis("", { domain: [Math.max(0, 1 - (row + 1) / rows), top], anchor: `x${n}`, nticks: 5, ...(few && { dtick: 1 }) });
    const label = { xref: "paper", yref: "paper", y: top, yanchor: "bottom", showarrow: false };
    layout.annotations.push({ ...label, x: left, xanchor: "left", text: `<b>${inert(withUnit(signal))}</b>` });
    if (limits.text) layout.annotations.push({ ...label, x: right, xanchor: "right", text: limits.text, font: { size: 11, color: "#5b6876" } });
    for (const [at, color] of limits.lines) {
      const x = [time.at(0), time.at(episode.steps)];
      traces.push({ x, y: [at, at], xaxis: `x${n}`, yaxis: `y${n}`, mode: "lines", line: { color, width: 1, dash: "dash" }, hoverinfo: "skip" });
    }
    if (signal.role === "action" && episode.guarded.length) {
      const x = episode.guarded.flatMap(([from, to]) => [from, from, to, to].map(time.at));
      const y = episode.guarded.flatMap(() => [signal.low, signal.high, signal.high, signal.low]);
      traces.push({ x, y, xaxis: `x${n}`, yaxis: `y${n}`, mode: "none", fill: "toself", fillcolor: faded(RED, 0.12), hoverinfo: "skip" });
    }
  });
  return plot(rows * 128 + 52, traces, layout);
}

const bytesOf = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0));

function filmPanel(film, time) {
  const figure = (frame, i) => {
    const canvas = el("canvas", { width: film.width, height: film.height });
    const rgb = bytesOf(frame), image = new ImageData(film.width, film.height);
    image.data.set(image.data.map((_, at) => (at % 4 === 3 ? 255 : rgb[at - (at >> 2)])));
    canvas.getContext("2d").putImageData(image, 0, 0);
    return el("figure", {}, canvas, time.words(film.steps[i]));
  };
  return panel(film.name, "", div("film", film.frames.map(figure)));
}

function showEpisode(run, chosen, fit = false) {
  const episode = run.episodes_shown[chosen];
  if (!episode) return fill("episode", head("Episode"), note("No episode has been recorded yet."));
  const [size, unit] = timeUnit((episode.first_step + episode.steps) * run.period);
  const at = (step) => (episode.first_step + step) * (run.period ? run.period / size : 1);
  const time = run.period ? { at, title: `Time [${unit}]`, words: (step) => `${number(at(step))} ${unit}` }
    : { at, title: "Step", words: (step) => `step ${count(at(step))}` };
  const any = (test) => episode.plots.some(test), drawn = (colour) => any((signal) => limitsOf(signal, fit).lines.some(([, c]) => c === colour));
  const ranks = run.episodes_shown.map(({ rank }) => capital(rank));
  fill("episode",
    head(`${ranks[chosen]} ${run.episode_source.kind} episode`,
      el("label", {}, el("input", { type: "checkbox", checked: fit, onchange: () => showEpisode(run, chosen, !fit) }), " Fit to the signals"),
      buttons(ranks, chosen, (i) => showEpisode(run, i, fit))),
    episodeCaption(run, episode),
    episode.films.map((film) => filmPanel(film, time)),
    legend([
      [stroke(BLUE, "solid"), "Observation"], [stroke(ORANGE, "solid"), "Applied action"],
      any((signal) => signal.proposed) && [stroke(INK, "dotted"), "Proposed action"],
      any((signal) => signal.reference) && [stroke(INK, "solid"), "Reference"],
      any((signal) => signal.base) && [stroke(GREY, "solid"), "Existing controller"],
      any((signal) => signal.role === "info") && [stroke(PURPLE, "solid"), "Step's info"],
      drawn(GREY) && [stroke(GREY, "dashed"), "Bound"], drawn(RED) && [stroke(RED, "dashed"), "Trip limit"],
      episode.guarded.length && [swatch(faded(RED, 0.2)), "Shield or takeover"],
    ]),
    signalsPlot(episode, time, fit));
}

function mapValues(map, x, y, chosen) {
  const action = map.actions[chosen], pair = map.inputs.length > 1 ? [x, y].toSorted() : [x];
  const levels = new DataView(bytesOf(map.grids[pair][chosen]).buffer);
  const value = (at) => action.low + ((action.high - action.low) * levels.getUint16(2 * at, true)) / 65535;
  const [xs, ys] = [map.inputs[x].axis, map.inputs[y]?.axis ?? [0]];
  const z = ys.map((_, j) => xs.map((_, i) => value(x < y ? i * ys.length + j : j * xs.length + i)));
  return action.whole ? z.map((row) => row.map(Math.round)) : z;
}

function mapPlot(map, x, y, chosen) {
  const [across, up, action] = [map.inputs[x], map.inputs[y], map.actions[chosen]];
  const z = mapValues(map, x, y, chosen), title = (map.residual ? "Correction of " : "") + withUnit(action);
  const xaxis = axis(inert(withUnit(across)));
  if (!up) return plot(380, [line({ x: across.axis, y: z[0] }, title, ORANGE)], { xaxis, yaxis: axis(inert(title)) });
  const choices = action.whole ? action.high - action.low + 1 : Infinity, few = choices <= PALETTE.length;
  const colorscale = few
    ? PALETTE.slice(0, choices).flatMap((colour, i) => [i, i + 1].map((edge) => [edge / choices, faded(colour, 0.7)]))
    : [[0, "#2f6fae"], [0.25, "#93bddb"], [0.5, "#f7f7f5"], [0.75, "#f2b880"], [1, "#cf5f12"]];
  const surface = {
    type: "heatmap", x: across.axis, y: up.axis, z, colorscale, name: inert(title),
    zmin: action.low - few / 2, zmax: action.high + few / 2, zsmooth: !(action.whole || across.whole || up.whole) && "best",
    colorbar: { title: { text: inert(title), side: "right" }, thickness: 14, outlinewidth: 0, separatethousands: true, ...(few && { dtick: 1 }) },
    hovertemplate: "%{x:,.6~g}, %{y:,.6~g}<br>%{fullData.name}: <b>%{z:,.4~g}</b><extra></extra>",
  };
  const path = { x: across.path, y: up.path, mode: "lines+markers", line: { color: INK, width: 1 }, marker: { size: 3 }, hoverinfo: "skip" };
  const start = { x: [across.path[0]], y: [up.path[0]], mode: "markers", marker: { size: 10, color: "#fff", line: { color: INK, width: 2 } }, hoverinfo: "skip" };
  const ends = (input) => ({ range: [input.axis[0] - input.whole / 2, input.axis.at(-1) + input.whole / 2], showgrid: false });
  return plot(480, [surface, path, start], { xaxis: { ...xaxis, ...ends(across) }, yaxis: axis(inert(withUnit(up)), ends(up)) });
}

function showMap(run, x, y, chosen) {
  const map = run.map;
  if (!map) {
    const why = !run.policy ? "It needs a saved policy and an episode, and this run has yet to get that far."
      : "The policy has no input to map it over: it sees only images, or values that have never changed.";
    return fill("map", head("Policy map"), note(why));
  }
  const names = map.inputs.map(withUnit), rest = map.inputs.filter((_, i) => i !== x && i !== y);
  const held = [...rest.map((input) => `${input.name} = ${number(input.held)} ${input.unit}`.trim()), ...(map.others ? [plural(map.others, "other input")] : [])];
  const which = run.best ? "best" : run.problems.length ? "saved" : "latest";  // with no score to go by, best.lexci is the latest too
  const episode = `the ${run.episodes_shown[0].rank} ${run.episode_source.kind} episode`;
  fill("map",
    head("Policy map",
      menu("Across", names, x, (i) => showMap(run, i, i === y ? x : y, chosen)),
      menu("Up", names, y, (i) => showMap(run, i === x ? y : x, i, chosen)),
      menu("Action", map.actions.map(withUnit), chosen, (i) => showMap(run, x, y, i))),
    note(`What the ${which} policy (version ${run.policy.version}) asks for without noise, before any shield or rate limit, over the range in which the run has acted.`,
      names.length > 1 && `The line is ${episode}, from the ring on.`,
      held.length && `Held at their medians in ${names.length > 1 ? "it" : episode}: ${held.join(", ")}.`,
      map.images && "Images are those of its middle step.", map.masked && "Every action counts as allowed.",
      map.settling_steps && `The policy has a memory, so each point is its answer after ${map.settling_steps} steps with the same input; in motion it can answer otherwise.`),
    mapPlot(map, x, y, chosen));
}

const INTERVENTIONS = [
  ["shielded", "Shielded", RED], ["taken_over", "Taken over", PURPLE],
  ["rate_limited", "Rate limited", ORANGE], ["clipped", "Clipped", GREY],
];

function hoursPanel(hours) {
  const activities = [["running", BLUE], ["resetting", GREEN], ["waiting", GREY], ["faulted", RED]];
  const seconds = activities.map(([name]) => 3600 * (hours[name] ?? 0));
  if (!sum(seconds)) return null;
  const [size, unit] = timeUnit(Math.max(...seconds));
  const bars = {
    type: "bar", orientation: "h", y: activities.map(([name]) => capital(name)), x: seconds.map((s) => s / size),
    marker: { color: activities.map(([, colour]) => colour) }, text: seconds.map(duration), textposition: "outside", hoverinfo: "skip",
  };
  return panel("How the minions spent their time", "Added up over all minions.",
    plot(240, [bars], { xaxis: axis(`Time [${unit}]`, { range: [0, (1.2 * Math.max(...seconds)) / size] }), yaxis: axis("", { autorange: "reversed" }) }));
}

function interventionsPanel(shares) {
  const present = INTERVENTIONS.filter(([key]) => shares[key]);
  if (!present.length) return null;
  const traces = present.map(([key, name, color]) => ({
    x: [0, ...shares.steps], y: [shares[key][0], ...shares[key]], name, mode: "lines", line: { color, width: 1.6, shape: "vh" },
  }));
  return panel("Changed actions", "The share of steps whose action was not applied as proposed.", plot(240, traces, {
    xaxis: axis("Training steps"), yaxis: axis("", { tickformat: ".3~%", rangemode: "tozero" }),
    showlegend: true, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
  }));
}

function jitterPanel({ lateness, jitter }) {
  if (!jitter) return null;
  const [from, to] = [lateness.steps.findIndex(Boolean), lateness.steps.findLastIndex(Boolean) + 1];
  const edges = lateness.up_to.slice(from, to), powers = [-6, -5, -4, -3, -2, -1, 0, 1, 2];
  const marks = powers.flatMap((power) => (to - from > 25 ? [1] : [1, 2, 5]).map((m) => m * 10 ** power));
  const bars = {
    type: "bar", x: edges.map((edge) => Math.log10(edge) - 0.05), y: lateness.steps.slice(from, to), width: 0.09, marker: { color: BLUE },
    customdata: edges.map(duration), hovertemplate: "up to %{customdata}: <b>%{y:,}</b><extra></extra>",
  };
  return panel("Jitter", "How long after its deadline each step began.", plot(240, [bars], {
    xaxis: axis("Lateness", { tickvals: marks.map(Math.log10), ticktext: marks.map(duration) }), yaxis: axis("Steps", { type: "log", dtick: 1, exponentformat: "none", range: [-0.3, Math.log10(2 * Math.max(...bars.y))] }),
  }));
}

function showBench(run) {
  const bench = run.bench, counts = bench.counts, jitter = bench.jitter;
  if (!bench.minions.length) return fill("bench", head("On the bench"), note("No target has taken a step in this run."));
  const mishaps = total([run], "trip", "fault", "overrun");
  const sources = new Set(bench.minions.map((minion) => minion.source));
  const tally = (key) => (minion) => (counts[key] ? count(minion[key]) : NONE);
  const late = (key) => (minion) => duration(minion.jitter?.[key]);
  const moment = (seconds) => (known(seconds) && Math.abs(seconds) < 1e11 ? new Date(1000 * seconds).toISOString().slice(0, 19).replace("T", " ") : NONE);
  fill("bench",
    head("On the bench"),
    note(`${plural(counts.steps, "step")} of training and validation${run.period ? `, or ${duration(counts.steps * run.period)} at the plant's period of ${duration(run.period)}` : ""}.`,
      bench.set_aside && `Set aside: ${plural(bench.set_aside, "episode")}.`),
    tiles([
      ["Bench time", duration(run.benchSeconds), "running and resetting"],
      ["Steps with an intervention", count(counts.intervened),
        INTERVENTIONS.filter(([key]) => counts[key]).map(([key, name]) => `${count(counts[key])} ${name.toLowerCase()}`).join(", ") || "every action was applied as proposed"],
      ["Trips", count(counts.trip), `in ${plural(counts.episodes, "episode")}`],
      ["Faults", count(total([run], "fault", "overrun")), `${count(counts.overrun)} by a loop that ran late`],
      ["Jitter, 99th percentile", duration(jitter?.p99), jitter ? `at worst ${duration(jitter.max)}; ${plural(counts.missed_ticks ?? 0, "missed tick")}` : "no step had a deadline"],
    ]),
    div("grid", hoursPanel(run.hours), interventionsPanel(bench.interventions), jitterPanel(bench)),
    panel("Minions", "", table(bench.minions.toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true })), [
      ["Name", (minion) => el("span", {}, minion.name), true], ["Target", (minion) => (minion.hardware ? "hardware" : "simulator"), true],
      ["Source", (minion) => (sources.size > 1 ? el("span", {}, minion.source) : NONE), true],
      ["Episodes", tally("episodes")], ["Steps", tally("steps")],
      ...INTERVENTIONS.map(([key, name]) => [name, tally(key)]),
      ["Trips", tally("trip")], ["Faults", tally("fault")], ["Overruns", tally("overrun")], ["Missed ticks", tally("missed_ticks")],
      ["Median lateness", late("median")], ["99th percentile", late("p99")], ["Worst", late("max")],
    ])),
    mishaps && panel("Trips and faults", mishaps > bench.events.length && `The last ${bench.events.length} of ${count(mishaps)}.`, table(bench.events, [
      ["Time [UTC]", (event) => moment(event.time), true], ["Minion", (event) => el("span", {}, event.minion), true],
      ["Episode", (event) => event.kind, true], ["Step", (event) => count(event.step)],
      ["Cause", (event) => event.cause, true], ["What happened", (event) => el("span", {}, event.detail), true],
    ])));
}

function showConfig(run) {
  const value = (one, key) => code(one.settings.get(key) ?? NONE), keys = report.differing;
  // Whichever is fewer, runs or keys, becomes the columns.
  const differences = () => keys.length < runs.length
    ? table(runs, [["Run", named, true], ...keys.map((key) => [code(key), (one) => value(one, key), true])])
    : table(keys, [["Key", keyCode, true], ...runs.map((one) => [named(one), (key) => value(one, key), true])]);
  fill("config",
    head(runs.length > 1 ? "Differences between the configs" : "Config"),
    runs.length > 1 && (keys.length ? differences() : note("These runs have the same config.")),
    folded(`The whole config of ${run.name}`, () => table([...run.settings.keys()], [["Key", keyCode, true], ["Value", (key) => value(run, key), true]])));
}

function showRun(run) {
  showEpisode(run, 0);
  showMap(run, 0, 1, 0);
  showBench(run);
  showConfig(run);
}

document.getElementById("written").textContent = `${targets.length === 1 ? `Target: ${targets}. ` : ""}Written ${report.written} by lexci ${report.version}.`;
showOverview();
showCurves(Math.max(0, AXES.findIndex(({ column }) => column === (runs.some((run) => run.offline) ? "updates" : "steps"))));
fill("chooser", menu("Details of", runs.map((run) => run.name), runs.indexOf(leader), (i) => showRun(runs[i])));
showRun(leader);
