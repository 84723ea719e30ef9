// The learning curves, and the control metrics of each round.

const task = { keep: new Map() };
// The rounds are scored from their episodes, so they are first asked for when the log has been read.
const learning = { catchesUp: false, curves: null, rounds: null, page: 0, charts: new Map(), shown: "", problem: "" };

async function followLearning() {
  if (lost || !run) return;
  try {
    const { policy, keep, ...curves } = await ask("learning");
    [learning.curves, learning.problem, task.keep] = [curves, "", new Map(keep)];
    offerPolicy(policy);
    if (learning.catchesUp || (learning.rounds && isInView("learning"))) {
      learning.catchesUp = false;
      learning.rounds = await ask("rounds", { page: learning.page });
    }
  } catch (error) {
    learning.catchesUp = true;
    if (error.status) learning.problem = error.message;
  }
  showLearning();
}

function curveOf(table, along, name, kind) {
  const rows = (table[name] ?? []).map((_, i) => i).filter((i) => known(table[name][i]) && known(table[along]?.[i]));
  return { kind, x: rows.map((i) => table[along][i]), y: rows.map((i) => table[name][i]), dots: rows.length < 40 && kind !== "spread", rows };
}

function returnsPanel(title, remark, table, along, baseline) {
  const line = curveOf(table, along, "return_mean", "observation");
  const edges = ["return_min", "return_max"].map((name) => curveOf(table, along, name, "spread"));
  const band = edges.every(({ x }) => x.length) ? { edges, fill: faded(BLUE, 0.13) } : null;
  return { title, remark, lines: [line], band, baseline };
}

function curvePanels({ training, validation, earlier }, rounds, along) {
  const scored = returnsPanel("Validation return", "Each round's mean and range, without noise. ★ marks the best policy, and ✕ a round with a trip.", validation, along, run.baseline_return);
  const [line] = scored.lines, before = earlier.map((table) => curveOf(table, along, "return_mean", "earlier"));
  scored.lines.unshift(...before.filter(({ x }) => x.length));
  if (scored.lines.length > 1) scored.remark += " A dotted line was scored under other conditions.";
  scored.over = (pen) => line.rows.forEach((row, i) => {
    const [sign, colour] = validation.trips?.[row] ? ["✕", RED] : isBest(line.y[i]) ? ["★", INK] : [];
    if (sign) pen.text(sign, colour, pen.x(line.x[i]), pen.y(line.y[i]), { align: "center", baseline: "middle", font: "700 18" });
  });
  const errors = (rounds?.errors.findLast((round) => round.mean_errors)?.mean_errors ?? []).slice(0, 4).map(([name, unit]) => {
    const errorOf = (round) => round?.mean_errors?.find(([signal]) => signal === name)?.[2];
    const table = { [along]: rounds.errors.map((round) => round[along]), error: rounds.errors.map(errorOf) };
    return { title: `Mean error of ${withUnit({ name, unit })}`, remark: "In validation. Lower is better.", lines: [curveOf(table, along, "error", "observation")], baseline: errorOf(rounds.baseline), floor: 0 };
  });
  return [
    scored, ...errors,
    ...run.policies.map(({ name }) => ({ title: `Validation return of ${name}`, remark: "Its agents' share.", lines: [curveOf(validation, along, `${name}.return_mean`, "observation")] })),
    { title: "Success rate", remark: "Of the validation episodes, from 0 to 1.", lines: [curveOf(validation, along, "success_rate", "observation")], floor: 0 },
    returnsPanel("Training return", "With exploration noise.", training, along),
  ].filter(({ lines }) => lines.some(({ x }) => x.length));
}

const isBest = (value) => known(value) && known(run.best_validation_return) && Math.abs(value - run.best_validation_return) <= 1e-5 * Math.abs(value);

function showLearning() {
  const { curves, rounds, charts, problem } = learning;
  const shown = JSON.stringify([curves, rounds, problem, run.baseline_return, run.best_validation_return]);
  if (shown === learning.shown) return;
  learning.shown = shown;
  const along = curves?.training.steps?.at(-1) || !curves?.training.updates ? "steps" : "updates";
  const panels = curves ? curvePanels(curves, rounds, along) : [], titles = panels.map(({ title }) => title);
  const end = Math.max(1, ...panels.flatMap(({ lines }) => lines.map(({ x }) => x.at(-1) ?? 0)));
  patch(byId("learning-head"), head("Learning"), problem ? el("p", { className: "problem" }, sentence(problem)) : !panels.length && vacant("Nothing has been logged yet."));
  for (const [title, chart] of charts) if (!titles.includes(title)) chart.remove(), charts.delete(title);
  for (const title of titles) if (!charts.has(title)) charts.set(title, new Chart(title));
  byId("curves").replaceChildren(...panels.map(({ title, remark }) => panel(title, remark, charts.get(title).node)));
  for (const { title, baseline, floor, ...view } of panels) {
    const levels = [known(baseline) && { kind: "reference", at: baseline, label: `baseline ${number(baseline)}`, always: true }].filter(Boolean);
    charts.get(title).draw({ ...view, levels, floor, x: [0, 1.02 * end] }, { height: 240, xTitle: along === "steps" ? "Training steps" : "Updates" });
  }
  patch(byId("rounds"), rounds && (rounds.count || rounds.baseline) && roundsTable(rounds, along));
}

function roundsTable(rounds, along) {
  const rows = [rounds.baseline, ...rounds.rows].filter(Boolean), nameOf = ([subject, metric, unit]) => JSON.stringify([subject, metric, unit]);
  const metrics = [...new Map(rows.flatMap((row) => row.metrics ?? []).map((metric) => [nameOf(metric), metric])).values()];
  const isCurrent = (row) => (row.scoring ?? 1) === rounds.scoring;
  const name = (row) => (row === rounds.baseline ? span("subject", "Baseline")
    : [count(row.round), " ", !isCurrent(row) ? span("soft", "other conditions") : !row.trips && isBest(row.return_mean) && span("best subject", "★ best")]);
  const turn = (page) => ((learning.page = page), hurryLearning());
  return [
    panel("Validation rounds", "", table(rows, [
      ["Round", name, true],
      [capital(along), (row) => (known(row[along]) ? count(row[along]) : NONE)],
      ["Return", (row) => number(row.return_mean)],
      ["Success", (row) => percent(row.success_rate)],
      ["Trips", (row) => `${count(row.trips)} of ${count(row.episodes)}`],
      ...metrics.map((metric) => [
        [div("unit", metric[0]), metric[1], div("unit", metric[2] || "\u00a0")],
        (row) => row.metrics?.find((own) => nameOf(own) === nameOf(metric))?.[3] ?? NONE,
      ]),
      [span("unseen", "Episodes"), (row) => button("Episodes", () => listRound(row.policy_version), { ariaLabel: `Episodes of ${row.round ? `round ${row.round}` : "the baseline"}` })],
    ])),
    rounds.count > rounds.rows.length && pager("round", rounds, rounds.count, turn),
  ];
}
