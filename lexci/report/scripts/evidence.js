// The verdict against the baseline, with the metrics and the response behind it.

const small = (...sentences) => sentences.some(Boolean) && Object.assign(note(...sentences), { className: "small" });
const facts = (pairs) => el("dl", { className: "facts" }, pairs.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));

function caveatsOf(run, trial) {
  const alike = run.evidence.robustness.filter((found) => found.changes === trial.changes);
  return [...new Set([...trial.caveats, ...alike.flatMap((found) => found.caveats)])];
}

function metricsTable(trial) {
  const text = (value) => value || (trial.verdict ? "" : NONE);
  const first = (row) => row.subject !== trial.rows[trial.rows.indexOf(row) - 1]?.subject;
  return table(trial.rows, [
    ["Signal", (row) => span("subject", first(row) && row.subject), true],
    ["Metric", (row) => el("span", {}, row.metric === "IAE" ? row.metric : capital(row.metric)), true],
    ["Unit", (row) => span("soft", row.unit), true],
    ...Object.values(trial.sides).map((name, i) => [name, (row) => row.values[i]]),
    ["Difference", (row) => text(row.difference)],
    ["95% interval", (row) => text(row.interval)],
    ["Policy is", (row) => (row.standing ? tag(row.standing) : text("")), true],
  ]);
}

function showResponse(trial, chosen) {
  const episode = trial?.responses[chosen];
  if (!episode) return fill("response");
  const which = episode.rank === "only" ? "The only episode" : `The policy's ${episode.rank} episode`;
  fill("response",
    head("Response", menu("Episode", trial.responses.map(({ rank }) => capital(rank)), chosen, (i) => showResponse(trial, i))),
    note(`${which}, with the seed ${episode.seed}.`, trial.sides.baseline && "Both controllers had this seed."),
    responseLegend(episode, trial.sides),
    responsePlot(episode, trial.sides, trial.units, trial.period));
}

function showEvidence(run, chosen) {
  const { trials, objection, of_other_policies: others } = run.evidence, trial = trials[chosen];
  const leftOut = others && `Left out: ${plural(others, "result")} of lexci eval for another policy than the run's present one.`;
  showResponse(trial, 0);
  if (!trial) {
    const why = objection ? `No policy became fit for the bench: ${objection}.` : "The policy has not been scored on a target.";
    return fill("verdict", head("Verdict"), banner(objection && "worse", "There is no verdict.", why), small(leftOut));
  }
  const why = trial.has_baseline ? "The baseline has no score to compare with." : "These episodes had no baseline to compare with.";
  fill("verdict",
    head("Verdict", menu("Evidence", trials.map(({ name, changes }) => name + (changes && `, with ${changes}`)), chosen, (i) => showEvidence(run, i))),
    trial.verdict ? banner(trial.verdict, ...trial.sentences.slice(0, 2), [...trial.sentences.slice(2), ...caveatsOf(run, trial)].join(" ")) : banner("", "There is no verdict.", why),
    facts(trial.facts),
    metricsTable(trial),
    small(trial.verdict && "A difference is the policy's figure minus the baseline's. It is marked where its interval leaves out 0.", ...trial.remarks, leftOut));
}

function showVerdicts() {
  const trialOf = (run) => run.evidence.trials[0];
  if (runs.length < 2 || !runs.some((run) => trialOf(run)?.verdict)) return;
  const words = (run) => (trialOf(run)?.verdict ? [...trialOf(run).sentences.slice(1), ...caveatsOf(run, trialOf(run))].join(" ") : "No verdict.");
  fill("verdicts", head("Verdicts"), table(runs, [
    ["Run", named, true],
    ["Policy is", (run) => (trialOf(run)?.verdict ? tag(trialOf(run).verdict) : NONE), true],
    ["Than", (run) => trialOf(run)?.sides.baseline ?? NONE, true],
    ["Because", (run) => el("span", {}, words(run)), true],
  ]));
}
