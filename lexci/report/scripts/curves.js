// Learning curves.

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
  return points.x.length ? [crosses(points, `Round of ${run.name} with a trip`)] : [];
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
    const shown = groups.flatMap((group) => group.runs), tripped = shown.flatMap((run) => trippedRounds(run, along));
    traces.push(...tripped);
    if (tripped.length) remark += " A round with a cross had a trip, and cannot be the best.";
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

// Each of several policies has its own columns, such as left.critic_loss.
const POLICIES = [...new Set(runs.flatMap((run) => run.policies ?? []).map(({ name }) => name))];
RETURNS.push(...POLICIES.map((name) => ["validation", `${name}.return_mean`, `Validation return of ${name}`, "Its agents' share."]));
DIAGNOSTICS.push(...POLICIES.flatMap((name) => [["training", "return_mean", "Training return"], ...DIAGNOSTICS]
  .map(([source, column, title]) => [source, `${name}.${column}`, `${name}: ${title}`])));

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
