// The policy map.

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

function showMap(run, x, y, chosen, member = 0) {
  const own = run.maps?.[member], map = own ? own.map : run.map;
  const members = own && menu("Policy", run.maps.map(({ name }) => name), member, (i) => showMap(run, 0, 1, 0, i));
  if (!map) {
    const why = !run.policy ? "It needs a saved policy and an episode, and this run has yet to get that far."
      : "The policy has no input to map it over: it sees only images, or values that have never changed.";
    return fill("map", head("Policy map", members), note(why));
  }
  const names = map.inputs.map(withUnit), rest = map.inputs.filter((_, i) => i !== x && i !== y);
  const held = [...rest.map((input) => `${input.name} = ${number(input.held)} ${input.unit}`.trim()), ...(map.others ? [plural(map.others, "other input")] : [])];
  const which = run.best ? "best" : run.problems.length ? "saved" : "latest";  // with no score to go by, best.lexci is the latest too
  const episode = `the ${run.episodes_shown[0].rank} ${run.episode_source.kind} episode`;
  fill("map",
    head("Policy map", members,
      menu("Across", names, x, (i) => showMap(run, i, i === y ? x : y, chosen, member)),
      menu("Up", names, y, (i) => showMap(run, i === x ? y : x, i, chosen, member)),
      menu("Action", map.actions.map(withUnit), chosen, (i) => showMap(run, x, y, i, member))),
    note(`What the ${which} policy${own ? ` ${own.name}` : ""} (version ${run.policy.version}) asks for without noise, before any shield or rate limit, over the range in which the run has acted.`,
      names.length > 1 && `The line is ${own ? `the agent ${own.agent} in ` : ""}${episode}, from the ring on.`,
      held.length && `Held at their medians in ${names.length > 1 ? "it" : episode}: ${held.join(", ")}.`,
      map.images && "Images are those of its middle step.", map.masked && "Every action counts as allowed.",
      map.settling_steps && `The policy has a memory, so each point is its answer after ${map.settling_steps} steps with the same input; in motion it can answer otherwise.`),
    mapPlot(map, x, y, chosen));
}
