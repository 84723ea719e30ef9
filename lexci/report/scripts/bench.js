// Where the bench time went, and what went wrong.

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
