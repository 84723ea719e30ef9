// The margins and the grids of lexci eval.

const BROKEN = ["fails", "trips", "fault", "not run"];
const STATES = ["holds", "better", "worse", "undecided", ...BROKEN];

function gridTable({ grid, sides }) {
  const cell = (cells, isKey) => (row) => (!isKey && STATES.includes(cells[row]) ? tag(cells[row]) : el("span", {}, cells[row]));
  const title = (text, role, isKey) => (isKey ? code(text) : el("span", {}, capital(text), role && div("", sides[role])));
  return table(grid.points.map((_, row) => row), grid.columns.map(([text, role, cells], i) => [title(text, role, i < grid.keys), cell(cells, i < grid.keys)]));
}

function gridPlot({ grid, sides }) {
  const [key, , values] = grid.columns[0], numeric = values.every((value) => Number.isFinite(+value));
  const rows = values.map((_, row) => row).sort((a, b) => (numeric ? values[a] - values[b] : 0));
  const points = (role, some) => ({ x: some.map((row) => (numeric ? +values[row] : inert(values[row]))), y: some.map((row) => grid.points[row][role].value) });
  const roles = Object.keys(sides).reverse();
  const broken = (role) => rows.filter((row) => BROKEN.includes(grid.points[row][role].state));
  const traces = [
    ...roles.map((role) => line(points(role, rows), sides[role], SIDES[role].color)),
    ...roles.map((role) => crosses(points(role, broken(role)), `${sides[role]} fails`)),
  ];
  return [
    legend([...Object.entries(sides).map(([role, name]) => [sideSwatch(role), name]),
      roles.some((role) => broken(role).length) && [span("problem", "✕ "), "The loop fails"]]),
    plot(260, traces, { xaxis: axis(inert(key), { type: numeric ? "linear" : "category" }), yaxis: axis(inert(capital(grid.measure)), grid.measure !== "return" && { rangemode: "tozero" }) }),
  ];
}

// The key with more values goes down.
function gridMatrix({ grid, sides }) {
  const distinct = (column) => [...new Set(column[2])];
  const [down, across] = grid.columns.slice(0, 2).toSorted((a, b) => distinct(b).length - distinct(a).length);
  if (distinct(across).length > 8) return null;
  const roles = Object.keys(sides), figure = ({ words, state }) => div("", words, BROKEN.includes(state) && span("mark", ` ${state}`));
  const cell = (y, x) => {
    const point = grid.points[down[2].findIndex((value, row) => value === y && across[2][row] === x)];
    return el("td", { className: point[roles[0]].state }, roles.map((role) => figure(point[role])));
  };
  const order = roles.length > 1 ? `: the policy's, and below it the ${sides.baseline[0].toLowerCase()}${sides.baseline.slice(1)}'s` : "";
  return [
    small(`${capital(grid.measure)}${order}.`, grid.measure !== "return" && "The colour says whether the policy's loop holds."),
    div("scroll", el("table", { className: "matrix" },
      el("tr", {}, el("th", {}), el("th", { colSpan: distinct(across).length }, code(across[0]))),
      el("tr", {}, el("th", {}, code(down[0])), distinct(across).map((x) => el("th", {}, x))),
      distinct(down).map((y) => el("tr", {}, el("th", {}, y), distinct(across).map((x) => cell(y, x)))))),
  ];
}

function robustnessPanel(found, _, all) {
  // A search is finer than a grid, whose margins would only seem to contradict it.
  const searched = all.some((other) => other !== found && !other.grid && other.changes === found.changes);
  const { grid, sides } = found, margins = searched ? [] : found.margins, matrix = grid?.keys === 2 && gridMatrix(found);
  const keys = grid?.columns.slice(0, grid.keys).map(([key]) => key);
  const source = `${found.name}${found.changes && `, with ${found.changes}`}. ${plural(found.episodes, "episode")} at each point.`;
  return panel(grid ? `Grid over ${keys.join(" and ")}` : "Margins", source, [
    margins.length && table(margins, [["", (row) => row[0], true], ...Object.values(sides).map((name, i) => [name, (row) => row[i + 1], true])]),
    grid?.keys === 1 && gridPlot(found),
    matrix ? [matrix, folded("All figures", () => gridTable(found))] : grid && gridTable(found),
    grid?.problems.map((text) => el("p", { className: "problem" }, text)),
  ]);
}

function showRobustness(run) {
  const found = run.evidence.robustness.toSorted((a, b) => Boolean(a.grid) - Boolean(b.grid));
  if (!found.length) return fill("robustness");
  fill("robustness",
    head("Robustness"),
    found.map(robustnessPanel),
    found.some(({ grid }) => grid?.measure !== "return") && small(
      "A loop fails if an episode trips or ends early, or if, late in the holds of the reference, its error or its actuator's moves",
      "are far larger than on the unchanged plant and are not dying out. This is a test in simulation, and no proof of stability."));
}
