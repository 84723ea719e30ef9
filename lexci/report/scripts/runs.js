// The report's data, and what its sections share about the runs.

const report = JSON.parse(document.getElementById("data").textContent);
const runs = report.runs;

report.groups.forEach((group, g) => {
  group.runs = group.runs.map((index) => runs[index]);
  group.colour = colourOf(g);
  group.shown = true;
  for (const run of group.runs) run.colour = group.colour;
});
for (const run of runs) {
  run.settings = new Map(run.settings);
  run.offline = run.settings.get("training.schedule") === "offline";
  run.benchSeconds = 3600 * sum([run.hours.running, run.hours.resetting]);
  for (const columns of [run.training, run.validation, ...run.earlier_validation]) {
    if (run.period && columns.steps) columns.plant_seconds = columns.steps.map((steps) => steps * run.period);
  }
  if (run.period && run.best) run.best.plant_seconds = run.best.steps * run.period;
}
const scored = runs.filter((run) => run.best);
// Returns on different targets cannot be compared, so these get no common best and no common plot.
const targets = [...new Set(runs.map((run) => run.target).filter(Boolean))], mixed = targets.length > 1;
const seeds = report.groups.some((group) => group.runs.length > 1);
const leader = (mixed ? null : scored.toSorted((a, b) => b.best.return_mean - a.best.return_mean)[0]) ?? runs[0];
const named = (run) => el("span", {}, swatch(run.colour), run.name);
const total = (some, ...keys) => sum(some.flatMap((run) => keys.map((key) => run.bench.counts[key])));
const reached = (run) => (run.offline ? plural(run.best.trained.updates, "update") : plural(run.best.trained.steps, "step"));
