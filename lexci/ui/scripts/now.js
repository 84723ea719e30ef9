// What the run and its minions are doing, and the commands to them.

let run = null;  // the last status that has come
let heardAt = null;  // when that was, in Unix seconds
let lost = null;  // why no newer one comes
let showsAllMinions = false;

const PATIENCE = 2;  // seconds without a status, after which the page counts as cut off
const MOST_MINIONS = 8, MOST_BOXES = 3;
const STATES = {
  running: ["holds", "▶ Running"], paused: ["undecided", "❚❚ Paused"], stopping: ["undecided", "■ Stopping"],
  finished: ["", "✓ Finished"], stopped: ["", "■ Stopped"], interrupted: ["undecided", "! Interrupted"], failed: ["fault", "✕ Failed"],
};
const ACTIVITIES = {
  running: ["holds", "▶ Running"], resetting: ["holds", "↺ Resetting"], waiting: ["", "… Waiting"], faulted: ["fault", "✕ Faulted"], gone: ["", "– Gone"],
};

const isPresent = (minion) => minion.activity !== "gone";
const isBusy = (minion) => ["running", "resetting"].includes(minion.activity);
// A minion that dies cannot report the latch that this leaves, and one that is cut off reports nothing.
const isMissing = (minion) => run.is_live && run.status !== "stopping" && minion.hardware && !isPresent(minion) && !minion.reason;
const troubleOf = (minion) => (minion.latch ? "Latched" : minion.activity === "faulted" ? "Fault" : isMissing(minion) ? "Bench gone" : "");
const inTrouble = (minion) => !!troubleOf(minion);
const lacksMinions = () => run.is_live && run.doing.startsWith("waiting for a minion");

async function followStatus() {
  try {
    [run, heardAt, lost] = [await ask("now", {}, PATIENCE), Date.now() / 1000, null];
  } catch (error) {
    lost = error;
  }
  showNow();
}

// A tab that was hidden, or a tablet that slept, has not asked for a while.
function doubtOldStatus() {
  if (run && !lost && Date.now() / 1000 - heardAt > PATIENCE + 0.5) (lost = new Error("no status has come")), showNow();
}

async function command(click, verb, minion = null) {
  if (verb === "resume" && click.detail > 1) return;  // a double click on Pause must not undo it
  const what = `${verb} ${minion ?? "the run"}`;
  try {
    const { warning } = await tell("command", { verb, minion });
    const effect = { pause: "A running episode finishes, and no new one starts.", resume: "", stop: "A running episode is cut off at its next step." }[verb];
    say(warning ? sentence(warning) : `The master has taken the command to ${what}. ${effect}`, warning && "undecided");
  } catch (error) {
    say(`The command to ${what} is not confirmed: ${error.message}.${verb === "resume" ? "" : " If the bench must stand still, stop it there."}`, "fault");
  }
  hurryStatus();
}

function showNow() {
  document.body.classList.toggle("lost", !!lost);
  showBar();
  showAlerts();
  patch(byId("now"), head("Now"), run ? [figures(), div("", minionTable()), policyTable(), problems()].filter(Boolean) : vacant("No status has come yet."));
  showScope();
}

function doingOf() {
  if (lost || !run) return run ? `Last heard at ${clock(heardAt)}` : "";
  if (run.status !== "paused") return run.doing && capital(run.doing);
  return run.minions.some(isBusy) ? "The running episodes are finishing" : "No episode starts until you resume";
}

function showBar() {
  const [tone, state] = lost ? ["fault", "✕ No connection"] : !run ? ["", "… Connecting"]
    : run.status === "running" && lacksMinions() ? ["undecided", "… Waiting"] : STATES[run.status] ?? ["", run.status];
  const troubles = lost ? [] : run?.minions.map(troubleOf) ?? [], paused = run?.status === "paused";
  const worst = ["Latched", "Bench gone", "Fault"].find((each) => troubles.includes(each)), trouble = worst && `✕ ${worst}`;
  document.title = [trouble || state, run?.name, "lexci"].filter(Boolean).join(" · ");
  patch(byId("state"), span(`chip ${tone}`, state), div("", el("h1", {}, run?.name ?? "lexci"), el("p", { title: doingOf() }, doingOf())),
    trouble && el("a", { className: "chip fault", href: "#now" }, trouble));
  // Without a connection, a pause or a stop is still worth trying. A resume would move the bench unseen.
  const off = !lost && !run?.is_live;
  patch(byId("acts"), el("p", {}, "This is no ", el("br"), "emergency stop."),
    button(paused ? "▶ Resume" : "❚❚ Pause", (click) => command(click, paused ? "resume" : "pause"), { id: "pause", off: off || (lost ? paused : run.status === "stopping") }),
    button("■ Stop run", (click) => command(click, "stop"), { id: "stop", className: "alone stop", off }));
}

function showAlerts() {
  const why = lost?.status === 403 ? "lexci ui has been started anew. Open the URL that it has printed." : lost && `${sentence(lost.message)} The page keeps trying.`;
  patch(byId("alerts"),
    lost && el("div", { id: "lost" }, div("", span("", el("strong", {}, "Nothing on this page is live, and the bench may still be moving. "), why))),
    message && el("div", { id: "message", className: message.tone }, div("", span("", message.text), message.tone && button("Dismiss", () => say(null)))));
}

// They come last, so that no button moves when one appears.
function problems() {
  const resume = run.resume ? ["To go on with it: ", code(run.resume)] : "To go on with it, start its master again with --resume.";
  const ifLatched = ["If it ends at once because the bench is latched, check the bench and run ", code("lexci clear CONFIG"), " there."];
  const ofMinion = (minion) => minion.latch
    ? banner("fault", `${minion.name} is latched`, sentence(minion.latch), "The bench stays still until somebody there clears the latch and starts the minion again. This page cannot do that.")
    : isMissing(minion) ? banner("fault", `${minion.name} is gone, and the state of its bench is not known`,
      "Its minion has ended, or its link is down. Look at the bench and at the minion's terminal.",
      ["After a lost link it comes back by itself. Otherwise start ", code("lexci-minion"), " there again. ", ifLatched])
    : banner("fault", `${minion.name} has a fault`, sentence(minion.reason || minion.last_error || "its target has failed"),
      `It will open its target again by itself. If the fault keeps coming back, ${minion.hardware ? "the bench latches" : "the minion ends"}. To look for the cause first, pause or stop it.`);
  const troubled = run.minions.filter(inTrouble);
  return div("",
    troubled.slice(0, MOST_BOXES).map(ofMinion),
    troubled.length > MOST_BOXES && note(`The table has ${count(troubled.length - MOST_BOXES)} more in trouble.`),
    run.status === "failed" && banner("fault", "The run has failed", run.doing && sentence(run.doing), resume),
    run.status === "interrupted" && banner("undecided", "The run was interrupted",
      run.doing.includes("killed") && "A minion finishes its running episode without the master, so a bench may still be moving.", resume, "This page then goes on by itself."),
    lacksMinions() && !troubled.length
      && banner("undecided", sentence(run.doing), ["If none is about to join, start ", code("lexci-minion"), " at the bench. ", ifLatched]),
    run.problems.map((text) => banner("undecided", text)),
    run.objection && note(`The newest policy is kept off the bench: ${run.objection}.`), run.gate && note(`Gate: ${run.gate}.`));
}

function figures() {
  const { fraction_done: done, seconds_left: left, baseline_return: baseline, best_validation_return: best } = run;
  const bench = 3600 * sum([run.bench_hours.running, run.bench_hours.resetting]);
  return tiles([
    known(done) && ["Progress", [`${Math.floor(100 * done)}%`, el("progress", { value: done, ariaLabel: "Share of the budget" })], "of the budget"],
    run.is_live && ["Time left", ...(run.status === "paused" ? [NONE, "the run is paused"] : lacksMinions() ? [NONE, "no minion is there"] : known(left) ? [timeSpan(left), "at most"] : [NONE, "not known"])],
    ["Training steps", count(run.steps), `${plural(run.episodes, "episode")}, ${plural(run.updates, "update").replace(" ", "\u00a0")}`],
    ["Best validation return", number(best), known(baseline) ? `baseline ${number(baseline)}` : known(best) ? "" : "no round has scored"],
    known(run.validation_success_rate) && ["Success rate", percent(run.validation_success_rate), "in the last round"],
    ["Bench time", timeSpan(bench), `${timeSpan(run.wall_seconds)} elapsed`],
  ]);
}

function policyTable() {
  return run.policies.length > 0 && div("policies", table(run.policies, [
    ["Policy", ({ name }) => span("subject", name), true],
    ["Agents", ({ agents }) => span("", agents.join(", ")), true],
    ["Algorithm", algorithmOf, true],
    ["Updates", ({ updates }) => count(updates)],
    ["Training return", (policy) => number(policy.training_return)],
    ["Validation return", (policy) => number(policy.validation_return)],
    ["In the best round", (policy) => number(policy.best_validation_return)],
  ]));
}

function minionState(minion) {
  const [tone, state] = minion.latch ? ["fault", "✕ Latched"] : ACTIVITIES[minion.activity] ?? ["", minion.activity];
  const hasBox = !isMissing(minion) && run.minions.filter(inTrouble).slice(0, MOST_BOXES).includes(minion);
  const why = inTrouble(minion) ? "" : minion.paused && isBusy(minion) ? "pauses after this episode" : minion.reason;
  const when = known(minion.last_error_time) ? ` at ${clock(minion.last_error_time)}` : "";
  return [
    tag(tone, state), " ", span("soft", why),
    minion.errors > 0 && div("problem", `${minion.errors > 1 ? `${count(minion.errors)} faults, the last` : "A fault"}${when}`, !hasBox && `: ${minion.last_error}`),
    !isPresent(minion) && !inTrouble(minion) && run.is_live && div("soft", "To have it back, start lexci-minion there again."),
    minion.spooled > 2 && div("soft", `${plural(minion.spooled, "upload")} wait in its spool.`),
    minion.kept_aside > 0 && div("problem", `The master has refused ${plural(minion.kept_aside, "upload")}. The reasons are under aside/ in its spool.`),
  ];
}

function minionActs(minion) {
  const [verb, text] = minion.paused ? ["resume", "Resume"] : ["pause", "Pause"];
  // The name is in the id, so that a row that moves never hands its focus to another minion's button.
  const own = (act, words, off) => button(words, (click) => command(click, act, minion.name), { id: `${act === "stop" ? "stop" : "pause"} ${minion.name}`, ariaLabel: `${words} ${minion.name}`, off });
  return div("row", own(verb, text, !run.is_live || (!!lost && minion.paused)), own("stop", "Stop", !run.is_live || !isPresent(minion)));
}

function minionTable() {
  const all = run.minions, cut = all.length > MOST_MINIONS;
  const urgency = (minion) => (inTrouble(minion) ? 0 : !isPresent(minion) ? 3 : minion.hardware ? 1 : 2);
  const first = new Set(all.toSorted((a, b) => urgency(a) - urgency(b)).slice(0, MOST_MINIONS));
  return all.length > 0 && [table(all.filter((minion) => showsAllMinions || first.has(minion)), [
    ["Minion", (minion) => span("", span("subject", minion.name), " ", span("soft", minion.hardware ? "hardware" : "simulator")), true],
    ["State", minionState, true],
    ["Episodes", (minion) => count(minion.episodes)],
    ["Last return", (minion) => number(minion.last_return)],
    ["Lateness, p99", (minion) => duration(minion.lateness_p99)],
    ["Missed ticks", (minion) => (known(minion.lateness_p99) ? count(minion.missed_ticks) : NONE)],
    [span("unseen", "Commands"), minionActs],
  ]), cut && div("pager", button(showsAllMinions ? "Show fewer" : `Show all ${count(all.length)} minions`, () => ((showsAllMinions = !showsAllMinions), showNow())))];
}
