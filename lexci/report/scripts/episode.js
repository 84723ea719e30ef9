// All signals of one episode.

function episodeCaption(run, episode) {
  const source = run.episode_source, own = run.best && source.version === run.policy.version;
  const which = {
    validation: `The ${episode.rank} of ${plural(source.episodes, "validation episode")} of ${own ? "the best policy" : "the newest validated policy"} (version ${source.version}).`,
    training: "There is no validation episode, so this is the last of the training, with its exploration noise.",
    recorded: "The policy has run on no target. This is the last of the recordings that it learned from.",
  }[source.kind];
  const length = plural(episode.steps, "step") + (run.period ? ` (${duration(episode.steps * run.period)})` : "");
  return note(which, `Return ${number(episode.return)} in ${length}${episode.minion && `, on ${episode.minion}`}.`,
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
  const [bounds, trips] = [[signal.low, signal.high], signal.limits ?? []];
  return {
    lines: [...bounds.filter(near).map((at) => [at, GREY]), ...trips.filter(fit ? near : known).map((at) => [at, RED])],
    text: limitWords("trip limit", trips) || limitWords("bound", bounds),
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
      const points = timeSeries(trace, held, episode.steps, time.at), shape = held || signal.whole ? "hv" : "linear";
      traces.push({ ...line(points, name, colour), mode: "lines", line: { color: colour, width: 1.6, shape, ...style }, xaxis: `x${n}`, yaxis: `y${n}` });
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
      el("label", { className: "control" }, el("input", { type: "checkbox", checked: fit, onchange: () => showEpisode(run, chosen, !fit) }), " Fit to the signals"),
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
