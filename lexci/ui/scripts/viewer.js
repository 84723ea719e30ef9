// One stored episode, with another laid over it.

const THINNED_FROM = 2000;  // steps. Of a longer episode, each zoom asks for that part again

const viewer = {
  first: null, second: null, wasUsed: false,
  part: null,  // in steps
  turn: 0,  // an answer to an earlier one is dropped
  asking: null,  // one at a time: a browser has few connections, and a stop must find one
  picker: new Picker(() => showViewer()),
  strips: new Strips(byId("viewer-strips"), moveViewer, (part) => {
    const { unit } = viewerAxis();
    requestAnimationFrame(() => zoomViewer(part.map((at) => at / unit)));
  }),
};

const openEpisodes = () => [viewer.first, viewer.second].filter(Boolean);
const wholeOfViewer = () => [0, Math.max(...openEpisodes().map(({ end }) => end))];
const viewerPart = () => viewer.part ?? [viewer.first.first_step, wholeOfViewer()[1]];

function viewerAxis() {
  const { period } = viewer.first, [size, name] = timeUnit(viewerPart()[1] * period);
  return period ? { unit: period / size, title: `Time in the episode [${name}]` } : { unit: 1, title: "Step" };
}

async function openEpisode(side, row, comesIntoView = true) {
  viewer.wasUsed = true;
  try {
    const episode = viewer[side]?.entry.id === row.id ? null : await ask("episode", { id: row.id });
    viewer[side] = episode;
    if (!viewer.first) [viewer.first, viewer.second] = [viewer.second, null];
    zoomViewer(null);
    showEpisodes();
    if (episode && comesIntoView) byId("viewer").focus({ preventScroll: true }), byId("viewer").scrollIntoView({ block: "nearest" });
  } catch (error) {
    say(`Episode ${row.number} cannot be opened: ${error.message}.`, "fault");
  }
}

function moveViewer(how) {
  zoomViewer(moved(viewerPart(), wholeOfViewer(), how, 5));
}

async function zoomViewer(part) {
  const turn = ++viewer.turn, steps = part ? { start: Math.max(0, Math.floor(part[0])), stop: Math.ceil(part[1]) } : {};
  viewer.part = part;
  showViewer();
  for (const side of ["first", "second"]) {
    const episode = viewer[side];
    if (!(episode?.end > THINNED_FROM) || !(part || episode.isPart)) continue;
    await viewer.asking;
    if (turn !== viewer.turn) return;
    const finer = await (viewer.asking = ask("episode", { id: episode.entry.id, ...steps }).catch(() => null));
    if (turn !== viewer.turn) return;
    if (finer) (viewer[side] = { ...finer, isPart: !!part }), showViewer();
  }
}

function episodeWords({ entry, period, left_out: leftOut }) {
  const controller = entry.by_baseline ? "the baseline" : `policy ${entry.policy_version}`;
  return [
    `${capital(entry.kind)} with ${controller}${entry.minion && ` on ${entry.minion}`}.`,
    `Return ${number(entry.total_reward)} in ${plural(entry.steps, "step")}${period ? ` (${duration(entry.steps * period)})` : ""}.`,
    entry.cause && sentence(`${ENDINGS[entry.cause]}${entry.detail && `: ${entry.detail}`}`),
    leftOut > 0 && `${plural(leftOut, "more signal")} would not fit here; lexci export writes them all.`,
  ].filter(Boolean).join(" ");
}

function episodeLine(episode, signal, points, kind, unit) {
  const steps = points.steps ?? points.y.map((_, step) => step), place = (step) => (episode.first_step + step) * unit;
  if (signal.role === "observation" && points === signal.trace) return { kind, x: steps.map(place), y: points.y, hold: +signal.whole };
  // An action or a reference holds for its step. The reference after the last step holds for none.
  const rows = steps.findLastIndex((step) => step < episode.steps) + 1;
  return { kind, x: [...steps.slice(0, rows), episode.steps].map(place), y: [...points.y.slice(0, rows), points.y[rows - 1]], hold: 1 };
}

function viewerStrip(signal, unit) {
  const { first, second } = viewer, other = second?.plots.find((plot) => signalKey(plot) === signalKey(signal));
  const own = (key, kind) => signal[key] && episodeLine(first, signal, signal[key], kind, unit);
  const laid = (key, kind) => other?.[key] && episodeLine(second, other, other[key], kind, unit);
  const reference = own("reference", "reference"), tolerance = reference && new Map(first.tolerances).get(signal.name);
  const sameReference = JSON.stringify(signal.reference) === JSON.stringify(other?.reference);
  const lines = [own("base", "base"), own("proposed", "proposed"), !sameReference && laid("reference", "overlayReference"), reference, laid("trace", "overlay"), own("trace", signal.role)];
  const ranges = signal.role === "action" ? { bound: [signal.low, signal.high] } : { trip: signal.limits, keep: signal.keep };
  return { ...signal, lines: lines.filter(Boolean), tolerance, band: tolerance ? toleranceBand(reference, tolerance) : null, ...levelsOf(ranges) };
}

function showViewer() {
  const { first, second } = viewer;
  byId("viewer").hidden = !first;
  if (!first) return viewer.strips.draw({ strips: [] });
  const { unit, title } = viewerAxis(), place = (step) => (first.first_step + step) * unit;
  const signals = first.plots.map((plot) => {
    const keep = plot.role === "observation" && new Map(first.keep).get(plot.name) || null;
    return { ...plot, keep, isTracked: !!plot.reference, isLimited: !!keep || !!plot.limits?.some(known) };
  });
  const drawn = {
    strips: viewer.picker.shown(signals).map((signal) => viewerStrip(signal, unit)), x: viewerPart().map((step) => step * unit), xTitle: title,
    marks: openEpisodes().filter(({ entry }) => entry.cause).map(({ entry, end }) => ({ at: end * unit, cause: entry.cause, label: ENDINGS[entry.cause] + (second ? ` of ${entry.number}` : "") })),
    spans: Object.keys(SPANS).flatMap((kind) => first[kind].map(([from, to]) => ({ kind, from: place(from), to: place(to) }))),
  };
  const close = () => (Object.assign(viewer, { first: null, second: null }), zoomViewer(null), showEpisodes());
  patch(byId("viewer-head"),
    head(`Episode ${count(first.entry.number)}${second ? `, with ${count(second.entry.number)} laid over it` : ""}`,
      moveButtons(moveViewer), button("Whole episode", () => zoomViewer(null), { off: !viewer.part }), button("Close", close)),
    openEpisodes().map((episode) => el("p", {}, second && span("subject", `${count(episode.entry.number)}: `), episodeWords(episode))));
  const hasOtherReference = drawn.strips.some(({ lines }) => lines.some(({ kind }) => kind === "overlayReference"));
  patch(byId("viewer-foot"),
    stripsLegend(drawn, second && [specimen("overlay"), `Episode ${count(second.entry.number)}`], hasOtherReference && [specimen("overlayReference"), "Its reference"]),
    viewer.picker.boxes(signals));
  byId("viewer-films").replaceChildren(...first.films.map((film) => filmPanel(film, { words: (step) => `step ${count(first.first_step + step)}` })));
  viewer.strips.draw(drawn);
}
