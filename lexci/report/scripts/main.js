// Draws the report.

function showRun(run) {
  document.getElementById("subject").textContent = runs.length > 1 ? `Details of ${run.name}` : "";
  showEvidence(run, 0);
  showRobustness(run);
  showEpisode(run, 0);
  showMap(run, 0, 1, 0);
  showBench(run);
  showConfig(run);
}

document.getElementById("written").textContent = `${targets.length === 1 ? `Target: ${targets}. ` : ""}Written ${report.written} by lexci ${report.version}.`;
// Of several runs, the page opens with their verdicts, and the evidence is among the details.
if (runs.length > 1) document.getElementById("chooser").after(document.getElementById("evidence"));
showVerdicts();
showOverview();
showCurves(Math.max(0, AXES.findIndex(({ column }) => column === (runs.some((run) => run.offline) ? "updates" : "steps"))));
fill("chooser", menu("Details of", runs.map((run) => run.name), runs.indexOf(leader), (i) => showRun(runs[i])));
showRun(leader);
