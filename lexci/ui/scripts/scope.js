// The signals of one minion, as they happen.

const scope = {
  minion: null, isChosen: false, cursor: "", state: "live", problem: "",
  samples: new Samples(),
  frozen: null,  // a copy of them
  width: null,  // in steps, once the user has zoomed
  part: null,  // of the frozen ones, in steps before the newest
  drawn: { strips: [], spans: [] },
  picker: new Picker(() => redrawScope()),
  strips: new Strips(byId("scope-strips"), moveScope, (part) => {
    const unit = timeAxis(scope.frozen ?? scope.samples).unit;
    requestAnimationFrame(() => showPart(part.map((at) => at / unit)));
  }),
};

function watch(minion) {
  Object.assign(scope, { minion, cursor: "", state: "live", problem: "", samples: new Samples(), frozen: null, part: null });
  drawScope();
}

function chooseMinion() {
  const own = run.minions.find(({ name }) => name === scope.minion);
  if (own && (scope.isChosen || scope.samples.x.length) || !run.minions.length) return;
  const rank = (minion) => 4 * isPresent(minion) + 2 * minion.has_scope + minion.hardware;
  const best = run.minions.reduce((a, b) => (rank(b) > rank(a) ? b : a), own ?? run.minions[0]);
  if (best !== own) watch(best.name);
}

async function followScope() {
  if (!run?.is_live || !known(scope.minion)) return;
  const { samples, minion, cursor } = scope;
  const reading = await ask("scope", { minion, cursor }, 5).catch((error) => error);
  if (samples !== scope.samples) return;
  if (reading instanceof Error) return (scope.problem = reading.message), hurryStatus(), sleep(500);
  Object.assign(scope, { cursor: reading.cursor, state: reading.state, problem: "" });
  for (const stretch of reading.samples) samples.add(stretch);
  if (reading.samples.length && !scope.frozen && isInView("scope")) drawScope();
}

// A few hundred steps show a loop's answer, but the eye needs some seconds.
const usualWidth = ({ period }) => (period ? Math.max(5, Number((300 * period).toPrecision(1))) / period : 500);
const partOf = (samples) => scope.part ?? [-(scope.width ?? usualWidth(samples)), 0];

function timeAxis(samples) {
  if (!samples.period) return { unit: 1, title: "Steps before the newest sample" };
  const [size, name] = timeUnit(-partOf(samples)[0] * samples.period);
  return { unit: samples.period / size, title: `Plant time before the newest sample [${name}]` };
}

function freeze(frozen) {
  Object.assign(scope, { frozen: frozen ? scope.samples.copy() : null, part: null });
  redrawScope();
}

function showPart(part) {
  scope.frozen ??= scope.samples.copy();
  scope.part = part;
  redrawScope();
}

function moveScope(how) {
  const samples = scope.frozen ?? scope.samples, part = partOf(samples);
  if (!samples.x.length) return;
  const held = Math.max(samples.x.at(-1) - samples.x[0], -part[0], usualWidth(samples));
  if (scope.frozen || how.pan < 0) return showPart(moved(part, [-held, 0], how, 5));
  scope.width = Math.min(Math.max(-part[0] * (how.zoom ?? 1), 10), 2 * held, 1e7);
  redrawScope();
}

function scopeSignals({ columns }) {
  const own = [...columns.values()].filter(({ role }) => role !== "reference" && role !== "proposed");
  return own.map((column) => {
    const observed = column.role === "observation", keep = observed && task.keep.get(column.name) || null;
    const beside = columns.get(signalKey({ role: observed ? "reference" : column.role === "action" && "proposed", name: column.name }));
    return { ...column, beside, keep, isTracked: observed && !!beside, isLimited: !!keep || known(column.low ?? column.high) };
  });
}

function drawScope() {
  const samples = scope.frozen ?? scope.samples, end = samples.x.at(-1), part = partOf(samples), { unit, title } = timeAxis(samples);
  const rows = samples.between(end + part[0], end + part[1]), place = (at) => (at - end) * unit, x = rows.x.map(place);
  // A row has an action beside the observation that came of it, and the reference for the next step.
  const lineOf = ({ role, y }) => ({ kind: role, x, y: rows.take(y), hasGaps: true, hold: { observation: 0, info: 0, reference: 1 }[role] ?? (rows.isThinned ? 0 : -1) });
  const strips = scope.picker.shown(scopeSignals(samples)).map((signal) => {
    const own = lineOf(signal), beside = signal.beside && lineOf(signal.beside), tolerance = signal.beside?.tolerance;
    const differs = signal.isTracked || beside?.y.some((value, i) => known(value) && value !== own.y[i]);
    const ranges = { [signal.role === "action" ? "bound" : "trip"]: [signal.low, signal.high], keep: signal.keep };
    return { ...signal, lines: differs ? [beside, own] : [own], tolerance, band: tolerance ? toleranceBand(beside, tolerance) : null, ...levelsOf(ranges) };
  });
  scope.drawn = {
    strips, x: part.map((at) => at * unit), xTitle: title,
    marks: samples.marks.map((mark) => ({ ...mark, at: place(mark.at) })),
    spans: samples.spans.map(({ kind, from, to }) => ({ kind, from: place(from), to: place(to) })),
  };
  scope.strips.draw(scope.drawn);
}

// Why no samples come.
function silence() {
  const minion = run?.minions.find(({ name }) => name === scope.minion);
  if (lost || !run) return "There is no connection.";
  if (!run.is_live) return "No master is running.";
  if (!minion) return "No minion has joined yet.";
  if (!isPresent(minion)) return `${minion.name} is ${minion.latch ? "latched" : "gone"}.`;
  if (minion.activity === "faulted") return `${minion.name} has a fault.`;
  if (scope.state === "unsupported") return `${minion.name} sends no samples: it is an older minion, or of another kind. Its episodes appear below as they end.`;
  if (scope.problem) return sentence(scope.problem);
  return minion.activity === "running" ? "Waiting for samples." : `${minion.name} is ${minion.activity}${minion.reason && `: ${minion.reason}`}.`;
}

function showScope() {
  if (run) chooseMinion();
  const samples = scope.frozen ?? scope.samples, { episode, cameAt, period, lastTrip } = samples, empty = !samples.x.length;
  const flows = !lost && run?.is_live && !empty && Date.now() / 1000 - cameAt < 1 + (episode.ended ? 0 : 1.5 * period);
  const [tone, state] = scope.frozen ? ["undecided", "❚❚ Frozen"] : !flows ? ["", "– Not live"]
    : samples.lag > 1 ? ["undecided", `! ${duration(Math.round(samples.lag))} behind`] : ["holds", "● Live"];
  const words = empty ? "" : scope.frozen ? `As it was at ${clock(cameAt)}. This does not pause the run.`
    : !flows ? `${silence()} The last sample came at ${clock(cameAt)}.`
    : `${capital(episode.kind)} episode, ${period ? `${duration(episode.step * period || null)} in` : `step ${count(episode.step)}`}`;
  const names = run?.minions.map(({ name }) => name) ?? [];
  byId("scope").hidden = empty && !!run && !run.is_live;
  byId("scope").classList.toggle("still", !flows && !scope.frozen);
  patch(byId("scope-head"), head("Scope", tag(tone, state), el("p", { className: "soft" }, words),
    span("", menu("Minion", names, names.indexOf(scope.minion), (i) => ((scope.isChosen = true), watch(names[i]), showScope()))),
    moveButtons(moveScope, empty), button("Freeze", () => freeze(!scope.frozen), { id: "freeze", ariaPressed: `${!!scope.frozen}`, off: empty })));
  patch(byId("scope-foot"), empty ? vacant(silence()) : [
    stripsLegend(scope.drawn, lastTrip && span("problem", `✕ Last trip at ${clock(lastTrip.cameAt)}: ${lastTrip.detail}`)),
    scope.picker.boxes(scopeSignals(samples)),
  ]);
}

function redrawScope() {
  drawScope();
  showScope();
}
