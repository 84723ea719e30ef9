// The runs side by side.

function statusOf(run) {
  // These two add nothing to the status, and a sweep stops its runs as an operator does.
  if (["", "interrupt", "operator"].includes(run.doing)) return run.status;
  return run.status === "finished" ? `finished at stop.${run.doing}` : `${run.status}: ${run.doing}`;
}

function policiesPanel(run) {
  const remark = "A policy's return is the sum of its agents'. The best round is the best for all together.";
  return panel(runs.length > 1 ? `Policies of ${run.name}` : "Policies", remark, table(run.policies, [
    ["Policy", ({ name }) => el("span", {}, name), true],
    ["Agents", ({ agents }) => el("span", {}, agents.join(", ")), true],
    ["Algorithm", algorithmOf, true],
    ["Updates", ({ updates }) => count(updates)],
    ["Return in the best round", (policy) => number(policy.best_validation_return)],
    ["In the last round", (policy) => number(policy.validation_return)],
  ]));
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
      ["Algorithm", (run) => (run.policies ? [...new Set(run.policies.map(algorithmOf))].join(", ") : setting("algorithm.name")(run).toUpperCase()), true],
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
    runs.filter((run) => run.policies).map(policiesPanel),
    runs.map((run) => run.problems.map((text) => el("p", { className: "problem" }, `${run.name}: ${text}`))));
}
