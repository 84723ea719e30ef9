// A signal with its reference, its tolerance band and the baseline on one axis, above the actions.

const SIDES = { baseline: { color: ORANGE, width: 1.3 }, policy: { color: BLUE, width: 1.8 } };
const sideSwatch = (role) => stroke(SIDES[role].color, "solid");

// A distant line would flatten the signal.
function nearLimits(signal) {
  const values = Object.keys(SIDES).flatMap((role) => signal[role]?.y ?? []).filter(known);
  const [lowest, highest] = [Math.min(...values), Math.max(...values)], reach = (highest - lowest) / 2;
  return (signal.limits ?? []).filter((limit) => lowest - reach <= limit && limit <= highest + reach);
}

function responseTraces(signal, episode, names, at) {
  const longest = Math.max(...Object.values(episode.steps)), traces = [];
  const drawn = (points, name, style) => ({ ...line(points, name, style.color), mode: "lines", line: style });
  if (signal.reference) {
    const reference = timeSeries(signal.reference, true, longest, at);
    const edges = [-1, 1].map((side) => reference.y.map((y) => y + side * signal.tolerance));
    const [low, high] = band(reference.x, ...edges, GREEN).map((edge) => ({ ...edge, line: { width: 0, shape: "hv" } }));
    traces.push(low, { ...high, name: inert(`${signal.name}, tolerance band`), fillcolor: faded(GREEN, 0.2) },
      drawn(reference, `${signal.name}, reference`, { color: INK, width: 1, shape: "hv" }));
  }
  for (const limit of nearLimits(signal)) {
    const style = { color: signal.role === "action" ? GREY : RED, width: 1, dash: "dash" };
    traces.push({ x: [at(0), at(longest)], y: [limit, limit], mode: "lines", line: style, hoverinfo: "skip" });
  }
  for (const [role, style] of Object.entries(SIDES).filter(([role]) => signal[role] && names[role])) {
    const held = signal.role === "action", points = timeSeries(signal[role], held, episode.steps[role], at);
    traces.push(drawn(points, `${signal.name}, ${names[role]}`, { ...style, shape: held ? "hv" : "linear" }));
    if (!held && episode.tripped.includes(role)) {
      traces.push(crosses({ x: points.x.slice(-1), y: points.y.slice(-1) }, `${names[role]} trips`));
    }
  }
  return traces;
}

function responsePlot(episode, names, units, period) {
  const longest = Math.max(...Object.values(episode.steps)), [size, unit] = timeUnit(longest * period);
  const at = (step) => (period ? (step * period) / size : step), count = episode.plots.length;
  const heights = episode.plots.map((signal) => (signal.role === "tracked" ? (count > 2 ? 210 : 290) : 130)), height = sum(heights);
  const layout = { annotations: [], margin: { l: 64, r: 16, t: 4, b: 44 } };
  const traces = episode.plots.flatMap((signal, i) => {
    const n = i ? i + 1 : "", above = sum(heights.slice(0, i)), top = 1 - (above + 26) / height, last = i === count - 1;
    layout[`xaxis${n}`] = axis(last ? (period ? `Time [${unit}]` : "Step") : "", {
      anchor: `y${n}`, showticklabels: last, automargin: false, ...(i ? { matches: "x" } : { range: [0, at(longest)] }),
    });
    layout[`yaxis${n}`] = axis("", { domain: [Math.max(0, 1 - (above + heights[i]) / height), top], anchor: `x${n}`, nticks: 6 });
    const title = withUnit({ name: signal.name, unit: Object.hasOwn(units, signal.name) && units[signal.name] });
    layout.annotations.push({ xref: "paper", yref: "paper", x: 0, y: top, xanchor: "left", yanchor: "bottom", showarrow: false, text: `<b>${inert(title)}</b>` });
    return responseTraces(signal, episode, names, at).map((trace) => ({ ...trace, xaxis: `x${n}`, yaxis: `y${n}` }));
  });
  return plot(height + 48, traces, layout);
}

function responseLegend(episode, names) {
  const limited = episode.plots.filter((signal) => nearLimits(signal).length);
  return legend([
    ...Object.entries(names).map(([role, name]) => [sideSwatch(role), name]),
    [stroke(INK, "solid"), "Reference"], [swatch(faded(GREEN, 0.3)), "Tolerance band"],
    limited.some((signal) => signal.role !== "action") && [stroke(RED, "dashed"), "Limit of keep"],
    limited.some((signal) => signal.role === "action") && [stroke(GREY, "dashed"), "Bound"],
    episode.tripped.length && [span("problem", "✕ "), "Trip"],
  ]);
}
