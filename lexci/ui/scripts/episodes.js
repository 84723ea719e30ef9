// The list of episodes, and setting some aside.

const FILTERS = {
  kind: ["Kind", { "": "All", training: "Training", validation: "Validation", baseline: "Baseline" }],
  outcome: ["With", { "": "Anything", trip: "A trip", fault: "A fault", takeover: "A takeover", shield: "A shield", stop: "A stop", aside: "Set aside" }],
  order: ["Order", { newest: "Newest first", oldest: "Oldest first", best: "Best first", worst: "Worst first" }],
};
const list = {
  filter: { kind: "", outcome: "", order: "newest", minion: "", text: "", version: null, page: 0 },
  answer: null, catchesUp: true, ticked: new Map(), problem: "",
};

async function followEpisodes() {
  if (lost || !run || (list.answer && !list.catchesUp && !isInView("episodes"))) return;
  // No row may move while somebody is about to click on it.
  const inUse = list.filter.page || list.ticked.size || byId("list").matches(":hover, :focus-within");
  const asked = list.filter, upTo = inUse && !list.catchesUp && list.answer?.share_read === 1 ? list.answer.total : null;
  try {
    const answer = await ask("episodes", { ...asked, up_to: upTo });
    if (asked !== list.filter) return;
    if (answer.share_read === 1 && list.answer?.share_read !== 1) (learning.catchesUp = true), hurryLearning();
    Object.assign(list, { answer, problem: "", catchesUp: answer.share_read < 1 });
    if (answer.share_read < 1) setTimeout(hurryEpisodes, 150);
    else if (!run.is_live && !viewer.wasUsed && answer.rows.length) openEpisode("first", answer.rows[0], false);
  } catch (error) {
    if (error.status) list.problem = error.message;
  }
  showEpisodes();
}

function filterBy(changes) {
  list.filter = { ...list.filter, page: 0, ...changes };
  list.catchesUp = !changes.page;
  hurryEpisodes();
}

function listRound(version) {
  filterBy({ kind: "validation", outcome: "", minion: "", text: "", version });
  byId("search").value = "";
  byId("episodes").scrollIntoView();
}

function endingOf(row) {
  return div("ending",
    row.cause ? tag(row.cause === "stop" ? "" : "fault", `${row.cause === "stop" ? "■" : "✕"} ${ENDINGS[row.cause]}`) : !row.ended && tag("", "Unfinished"),
    row.taken_over && tag("undecided", "Takeover"), row.shielded && tag("undecided", "Shield"), row.set_aside && tag("", "Set aside"),
    row.detail && div("brief", row.detail), row.set_aside && row.set_aside !== row.detail && div("", `Reason: ${row.set_aside}`));
}

function tickBox(row) {
  if (row.kind !== "training" || row.set_aside) return "";
  const tick = ({ target }) => (target.checked ? list.ticked.set(row.id, row.number) : list.ticked.delete(row.id), showEpisodes());
  return el("label", {}, el("input", { type: "checkbox", checked: list.ticked.has(row.id), ariaLabel: `Choose episode ${row.number} to set aside`, onchange: tick }));
}

function moment(seconds) {
  if (!known(seconds)) return NONE;
  const day = (date) => date.toLocaleDateString("sv"), then = day(new Date(1000 * seconds));
  return then === day(new Date()) ? clock(seconds) : `${then} ${clock(seconds)}`;
}

function showEpisodes() {
  const { filter, answer, problem } = list, minions = ["", ...(answer?.minions ?? [])];
  const menuOf = ([key, [label, choices]]) => menu(label, Object.values(choices), Object.keys(choices).indexOf(filter[key]), (i) => filterBy({ [key]: Object.keys(choices)[i] }));
  patch(byId("filters"), head("Episodes"), div("filters",
    el("input", { type: "search", id: "search", placeholder: "Number, fault or reason", ariaLabel: "Search the episodes", oninput: ({ target }) => filterBy({ text: target.value }) }),
    Object.entries(FILTERS).map(menuOf),
    minions.length > 2 && menu("Minion", ["All", ...minions.slice(1)], minions.indexOf(filter.minion), (i) => filterBy({ minion: minions[i] })),
    known(filter.version) && button(`Only policy ${filter.version} ✕`, () => filterBy({ version: null, kind: "" }), { ariaLabel: "Show the episodes of all policies" })));
  const reading = answer?.share_read < 1 && `Reading the episode log: ${Math.floor(100 * answer.share_read)}%.`;
  const shows = (side, text, row) => button(text, () => openEpisode(side, row), { className: "", ariaLabel: `${text} episode ${row.number}`, ariaPressed: `${viewer[side]?.entry.id === row.id}` });
  patch(byId("list"), problem ? el("p", { className: "problem" }, sentence(problem)) : !answer?.rows.length
    ? vacant(reading || (answer?.total ? "No episode matches." : "No episode has been recorded yet."))
    : [table(answer.rows, [
      [span("unseen", "Set aside"), tickBox, true],
      ["No.", (row) => el("span", { title: row.id }, count(row.number))],
      ["Began", (row) => moment(row.started), true],
      ["Minion", (row) => span("name", row.minion), true],
      ["Kind", (row) => capital(row.kind), true],
      ["Policy", (row) => (row.by_baseline ? "baseline" : `${row.policy_version}`)],
      [span("spare", "Steps"), (row) => span("spare", count(row.steps))],
      ["Return", (row) => number(row.total_reward)],
      ["Events", endingOf, true],
      [span("unseen", "Show"), (row) => div("control", shows("first", "Open", row), shows("second", "Overlay", row))],
    ]), pager("episode", answer, answer.matching, (page) => filterBy({ page }),
      reading || (answer.newer > 0 && button(`Show ${count(answer.newer)} newer`, () => filterBy({}))))]);
  showSetAside();
}

function showSetAside() {
  const numbers = [...list.ticked.values()].sort((a, b) => a - b);
  const cancel = () => (list.ticked.clear(), showEpisodes());
  patch(byId("aside"), !numbers.length
    ? list.answer?.rows.some(tickBox) && el("p", { className: "small" }, "Tick a training episode to set it aside.")
    : el("form", { className: "banner undecided", onsubmit: (event) => (event.preventDefault(), setAside()) },
      el("p", {}, `Set aside episode${numbers.length > 1 ? "s" : ""} ${numbers.join(", ")}`),
      el("p", {}, "The log keeps such an episode, but the run never trains on it again. This cannot be undone."),
      el("label", {}, "Reason", el("input", { type: "text", id: "reason", required: true, maxLength: 500, autocomplete: "off" })),
      el("button", { type: "submit", className: "alone" }, "Set aside"), button("Cancel", cancel)));
}

async function setAside() {
  const ids = [...list.ticked.keys()];
  try {
    await tell("set_aside", { ids, reason: byId("reason").value });
    list.ticked.clear();
    say(`${plural(ids.length, "episode")} set aside.`);
  } catch (error) {
    say(`Setting aside is not confirmed: ${error.message}.`, "fault");
  }
  showEpisodes();
  hurryEpisodes();
}
