"""lexci report, judged by what Chromium makes of the page."""

import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml
from gymnasium.spaces import Dict

import lexci
from lexci.app.operating import Operator
from lexci.app.reporting import write_report
from lexci.core.episode import Intervention
from lexci.core.errors import UsageError
from lexci.core.job import JobKey, Upload
from lexci.report.curves import read_columns, thinned
from lexci.report.signals import describe_episode
from lexci.storage.episodes import episode_file
from lexci.storage.policies import save_policy
from tests.fixtures import samples
from tests.fixtures.samples import box, make_job, make_spec, random_episode, random_policy
from tests.processes import ROOT, read_csv, wait_until
from tests.report.browser import start_browser

STORED = ROOT / "tests/fixtures/stored/v1"
HEADER = "cycle,steps,episodes,updates,wall_seconds,return_mean,return_min,return_max,bench_hours\n"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = start_browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Whatever the test does with the page, it must request nothing and raise nothing."""
    out = tmp_path / "report.html"

    def show(*runs, **options):
        if runs:
            write_report(runs, out, **options)
        return browser.open(out)

    yield show
    assert browser.requests == [out.as_uri()]
    assert browser.complaints == []


def make_run(folder, spec=None, episodes=(), policy=None, config=None, returns=()):
    (folder / "episodes").mkdir(parents=True)
    shutil.copy(STORED / "run/run.json", folder)
    (folder / "config.yaml").write_text(yaml.safe_dump(config or {"seed": 0}))
    (folder / "summary.json").write_text(json.dumps({"status": "stopped"}))
    if spec:
        jobs = (make_job(key=JobKey(e.kind, e.policy_version, i)) for i, e in enumerate(episodes))
        uploads = map(Upload, episodes, jobs)
        (folder / "episodes/log.episodes").write_bytes(episode_file(spec, uploads))
    if policy:
        save_policy(policy, folder / "policies/best.lexci")
    rows = (
        f"{i},{100 * i},{i},{i},{i},{r},{r - 1},{r + 1},{i}\n" for i, r in enumerate(returns, 1)
    )
    (folder / "log.csv").write_text(HEADER + "".join(rows))
    return folder


def traces(page, section):
    """Those of the section's first plot."""
    return page.js(f"document.querySelector('#{section} .plot').data")


def trace(page, section, name):
    (found,) = [t for t in traces(page, section) if t.get("name") == name]
    return found


def click(page, text):
    page.js(f"[...document.querySelectorAll('button')].find(b => b.innerText == '{text}').click()")


def choose(page, selector, index):
    menu = f"document.querySelector('{selector}')"
    page.js(f"({menu}.selectedIndex = {index}, {menu}.dispatchEvent(new Event('change')))")


def test_a_real_run_is_reported_live_and_finished(lab, show):
    config = lab.config(
        target={
            "gymnasium": "lexci/Oven-v0",
            "observation_names": ["oven [K]", "heater [K]", "setpoint [K]", "air [Pa]"],
            "action_names": ["power [W]"],
        },
        safety={"observation_limits": {"oven": [900, 1400]}},
        exploration={"warmup_steps": 200},
        validation={"every_steps": 200, "episodes": 3},
        stop={"steps": 10**9},
        link={"listen": "127.0.0.1:0"},
    )
    master = lab.start("lexci-master", config)
    (table,) = wait_until(lambda: list(lab.folder.glob("runs/*/validation.csv")))
    wait_until(lambda: len(rows := read_csv(table)) > 2 and float(rows[-1]["bench_hours"]))
    lab.run("lexci", "pause")
    assert ": 1 run." in lab.run("lexci", "report")
    assert "paused" in show().text("#overview")
    lab.run("lexci", "stop")
    master.expect(0)

    run = table.parent
    page, rows = show(run, inputs=["setpoint", "air"]), read_csv(table)
    curve = trace(page, "curves", run.name)
    assert curve["x"] == [int(row["steps"]) for row in rows]
    assert curve["y"] == pytest.approx([float(row["return_mean"]) for row in rows])
    click(page, "Bench time")
    assert "Bench time [" in page.text("#curves")

    policy = lexci.load_policy(run)
    validated = [e for e in lexci.load_episodes(run) if e.kind == "validation"]
    own = [e for e in validated if e.policy_version == policy.version]
    worst, _, best = sorted(own, key=lambda episode: episode.total_reward)
    assert trace(page, "episode", "oven [K]")["y"] == pytest.approx(best.observations[:, 0])
    assert trace(page, "episode", "oven [K]")["x"][6] == pytest.approx(1)  # minute
    assert trace(page, "episode", "power [W]")["y"][:-1] == pytest.approx(best.actions[:, 0])
    assert "trip limits 900 to 1,400" in page.text("#episode")
    assert [t["y"] for t in traces(page, "episode")[1:3]] == [[900, 900], [1400, 1400]]
    click(page, "Worst")
    assert trace(page, "episode", "oven [K]")["y"] == pytest.approx(worst.observations[:, 0])

    held, surface = np.median(best.observations, axis=0), traces(page, "map")[0]
    for i, j in ((0, 0), (7, 33), (20, 2), (40, 40)):
        action = policy.act(np.array([*held[:2], surface["x"][i], surface["y"][j]]))
        assert surface["z"][j][i] == pytest.approx(action[0], abs=5)
    choose(page, "#map select", 1)
    assert traces(page, "map")[0]["z"] == np.transpose(surface["z"]).tolist()


def test_seeds_share_a_median_and_the_configs_differences_are_listed(tmp_path, show):
    for name, seed, gamma, returns in (
        ("a/0", 0, 0.9, [1, 2, 3]),
        ("a/1", 1, 0.9, [5, 9]),
        ("a/2", 2, 0.9, [3, 0, 0]),
        ("b/0", 0, 0.5, [7]),
    ):
        config = {"seed": seed, "algorithm": {"gamma": gamma, "batch_size": 8}}
        make_run(tmp_path / "runs" / name, config=config, returns=returns)
    page = show(tmp_path / "runs")
    middle = trace(page, "curves", "Median of algorithm.gamma = 0.9")
    assert (middle["x"], middle["y"]) == ([100, 200], [3, 2])
    assert trace(page, "curves", "b/0")["y"] == [7]
    assert page.text("#config table").split() == [
        *("Run", "algorithm.gamma", "seed"),
        *("a/0", "0.9", "0", "a/1", "0.9", "1", "a/2", "0.9", "2", "b/0", "0.5", "0"),
    ]
    click(page, "Bench time")
    assert trace(page, "curves", "a/0")["x"] == [1, 2, 3]
    choose(page, "nav select", 3)
    assert "The whole config of b/0" in page.text("#config")


def test_interventions_faults_and_jitter_are_counted(tmp_path, show):
    spec, flags = make_spec(), np.zeros(100, np.uint8)
    flags[:3], flags[10:12] = Intervention.SHIELDED, Intervention.TAKEN_OVER
    flags[2:7] |= np.uint8(Intervention.RATE_LIMITED)  # one of these steps is shielded as well
    lateness = np.arange(1, 101, dtype=np.float32) / 1000
    common = {"interventions": flags, "lateness": lateness, "missed_ticks": 4}
    tripped = {"cause": "trip", "detail": "too hot", "terminated": True, "truncated": False}
    episodes = [
        random_episode(spec, 100, 0, **common, **tripped),
        random_episode(spec, 100, 1, **common, cause="fault", detail="no answer", minion="other"),
        random_episode(spec, 100, 2, **common, cause="stop"),
    ]
    page = show(make_run(tmp_path / "run", spec, episodes))
    tiles = page.js("[...document.querySelectorAll('#bench dt + dd')].map(dd => dd.innerText)")
    assert tiles[1:4] == ["27", "1", "1"]
    assert float(tiles[4].removesuffix(" ms")) == pytest.approx(99, rel=0.023)
    for words in ("9 shielded, 6 taken over", "at worst 100 ms; 12 missed", "too hot", "no answer"):
        assert words in page.text("#bench")
    assert "15 rate limited" in page.text("#bench")
    assert "It ended in a trip: too hot" in page.text("#episode")


def test_scores_from_before_a_change_lie_apart_and_are_not_the_best(tmp_path, show):
    spec = make_spec()
    run = make_run(tmp_path / "run", spec, [random_episode(spec)], random_policy(spec, seed=9))
    header = "round,steps,updates,policy_version,return_mean,scoring,rescored\n"
    rows = "1,100,1,1,50,,\n2,200,2,2,40,,\n3,200,2,9,-3,2,1\n4,300,3,10,-4,2,\n"
    (run / "validation.csv").write_text(header + rows)
    page = show(run)
    lines = {(t.get("line") or {}).get("dash"): t["y"] for t in traces(page, "curves")[-3:-1]}
    assert lines == {None: [-3, -4], "dot": [50, 40]}
    assert "-3\nafter 100 steps" in page.text("#overview")


def test_a_users_text_stays_text(tmp_path, show):
    text = '</script><img src=x onerror="alert(1)"><a href="x">&lt;%{x}$x$ \N{DEGREE SIGN}<!--'
    spec = make_spec(box(2))
    observation = replace(spec.observations[0], labels=(text, "b"), units=("<b>", "<br>"))
    spec = replace(spec, observations=(observation,), action=replace(spec.action, labels=(text,)))
    episode = random_episode(spec, cause="fault", detail=text, aux={text: np.ones(5)})
    runs = [
        make_run(tmp_path / f"<i>{n}", spec, [episode], random_policy(spec), {text: text * n}, [1])
        for n in (1, 2)
    ]
    page = show(*runs, title=text, inputs=[text, "b"])
    assert page.js("document.querySelectorAll('img, i, a[href], svg a, b').length") == 0
    assert page.js("document.title") == page.text("h1") == text
    labels = page.js("[...document.querySelectorAll('svg text')].map(t => t.textContent)")
    assert labels.count(f"{text} [<b>]") == labels.count("b [<br>]") == 2
    assert labels.count(text) == 3  # the action twice, and the info
    assert text in page.text("#bench") and 2 * text in page.text("#config")
    assert "<i>2" in page.text("#overview")
    page.js("Plotly.Fx.hover(document.querySelector('#map .plot'), {xval: 1, yval: 1})")
    assert text in page.js("document.querySelector('#map .hoverlayer').textContent")


def test_a_recurrent_policy_with_a_camera_and_discrete_actions(tmp_path, show):
    spec = samples.camera_spec()
    policy, episode = samples.rich_policy(spec, 3), random_episode(spec, 20)
    episode.observations["action_mask"][:] = 1
    episode.observations["image"][:] = np.arange(84).reshape(7, 6, 2)
    episode.observations["speed"][:2] = [[-20], [20]]
    run = make_run(tmp_path / "run", spec, [episode], policy)
    page = show(run, inputs=["speed[0]", "speed[1]"])
    pixel = "document.querySelector('canvas').getContext('2d').getImageData(1, 2, 1, 1).data"
    assert page.js(f"[...{pixel}]") == [27, 27, 27, 255]
    surface, image = traces(page, "map")[0], episode.observations["image"][0]
    assert len(np.unique(surface["z"])) > 1
    for i, j in np.random.default_rng(0).integers(41, size=(30, 2)):
        policy.reset()
        seen = {"action_mask": [1] * 3, "image": image, "speed": [surface["x"][i], surface["y"][j]]}
        assert surface["z"][j][i] == [policy.act(seen) for _ in range(10)][-1]


def test_one_input_with_a_history_is_mapped_as_a_curve_at_rest(tmp_path, show):
    spec = make_spec(Dict({"speed": box(1)}), history=2, max_correction=(0.5,))
    policy = random_policy(spec, 1)
    page = show(make_run(tmp_path / "run", spec, [random_episode(spec)], policy))
    curve = trace(page, "map", "Correction of action")
    for speed, correction in zip(curve["x"], curve["y"], strict=True):
        policy.reset()
        assert correction == pytest.approx(policy.act({"speed": [speed]}, [0])[0], abs=1e-4)


def test_stored_runs_and_one_just_begun_are_shown_and_left_as_they_are(tmp_path, show):
    runs = shutil.copytree(STORED, tmp_path / "runs")
    for path in make_run(runs / "begun").iterdir():
        if path.name != "run.json":
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def digests():
        files = (path for path in runs.rglob("*") if path.is_file() and path.name != ".lock")
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}

    before, page = digests(), show(runs)
    assert digests() == before
    names = page.js("[...document.querySelector('nav select').options].map(o => o.text)")
    expected = {"begun": "No episode has", "offline-run": "the recordings", "run": "best policy"}
    assert expected.keys() < set(names)
    for index, name in enumerate(names):
        choose(page, "nav select", index)
        assert expected.get(name, "") in page.text("#episode")
        assert "undefined" not in page.text() and "NaN" not in page.text()


def test_the_summary_says_how_each_run_ended(tmp_path, show):
    endings = {
        "finished at stop.steps": ("finished", "steps"),
        "stopped": ("stopped", "operator"),
        "interrupted": ("interrupted", "interrupt"),
        "failed: no room": ("failed", "no room"),
    }
    runs = [make_run(tmp_path / status) for status, _ in endings.values()]
    for run, (status, reason) in zip(runs, endings.values(), strict=True):
        (run / "summary.json").write_text(json.dumps({"status": status, "stop_reason": reason}))
    cells = "document.querySelectorAll('#overview td:nth-child(2)')"
    assert show(*runs).js(f"[...{cells}].map(cell => cell.innerText)") == list(endings)


def test_a_long_episode_keeps_the_peaks_of_an_info_that_most_steps_lack():
    spec, sparse = make_spec(), np.full(5000, np.nan)
    sparse[[1231, 1232]] = 99, -7
    episode = replace(samples.counting_episode(np.zeros(5000)), aux={"knock": sparse})
    limits = np.full(spec.observation_size, -np.inf), np.full(spec.observation_size, np.inf)
    shown = describe_episode(episode, spec, limits)["plots"][-1]["trace"]
    known = np.isfinite(shown["y"])
    assert (shown["steps"][known].tolist(), shown["y"][known].tolist()) == ([1231, 1232], [99, -7])


def test_a_long_run_keeps_its_peaks_and_a_torn_end_costs_only_itself(tmp_path, show, caplog):
    spec, returns = make_spec(), np.zeros(50_000)
    returns[31_234] = 99
    episode = samples.counting_episode(returns, truncated=True, id="long")
    run = make_run(tmp_path / "run", spec, [episode], returns=returns)
    with (run / "log.csv").open("a") as file:
        file.write("50001,5000100,1,1,1,77")
    with (run / "episodes/log.episodes").open("ab") as file:
        file.write((run / "episodes/log.episodes").read_bytes()[:40])
    page = show(run)
    _, high, mean = traces(page, "curves")
    assert (len(mean["x"]), mean["x"][-1], max(high["y"])) == (500, 5_000_000, 100)
    assert np.mean(mean["y"]) == pytest.approx(returns.mean())
    reward = trace(page, "episode", "reward")
    assert len(reward["x"]) <= 2003 and reward["x"][reward["y"].index(99)] == 31_234
    assert not caplog.records


def test_a_damaged_part_is_named_and_the_rest_is_shown(tmp_path, show):
    run = shutil.copytree(STORED / "run", tmp_path / "run")
    (run / "policies/best.lexci").write_bytes(b"no policy")
    (run / "config.yaml").write_text("a: [")
    page = show(run)
    assert "best.lexci is damaged" in page.text("#overview")
    assert "config.yaml:1" in page.text("#overview")
    assert traces(page, "curves") and traces(page, "episode")


def test_a_live_logs_last_line_counts_only_when_it_is_whole(tmp_path):
    (log := tmp_path / "log.csv").write_text("steps,return_mean\n1,-25\n2,-1")
    assert read_columns(log, live=True)["return_mean"].tolist() == [-25]
    assert read_columns(log, live=False)["return_mean"].tolist() == [-25, -1]


def test_a_log_that_a_spreadsheet_has_saved_reads_the_same(tmp_path):
    (log := tmp_path / "log.csv").write_text("steps;return_mean;kl\r\n1;-2,5;\r\n;;\r\n", "utf-16")
    columns = thinned(read_columns(log, live=False))
    assert {name: values.tolist() for name, values in columns.items()} == {
        "steps": [1],
        "return_mean": [-2.5],
    }


@pytest.mark.parametrize("live", [False, True])
def test_a_log_with_a_row_past_the_limit_is_refused(tmp_path, live):
    (log := tmp_path / "log.csv").write_text("steps,return_mean\n1," + "2" * 2**24)
    with pytest.raises(ValueError, match=r"log\.csv is damaged: a row has more than 16,777,216"):
        read_columns(log, live)


def test_bad_arguments_are_refused_and_no_other_file_is_replaced(tmp_path):
    run, out = shutil.copytree(STORED / "run", tmp_path / "run"), tmp_path / "out.html"
    for message, arguments in {
        "does not exist": ([tmp_path / "none"], out),
        "is no run folder": ([run / "episodes"], out),
        "is no lexci report": ([run], run / "log.csv"),
        "speed is no observation": ([run], out, None, ["speed", "x"]),
    }.items():
        with pytest.raises(UsageError, match=message):
            write_report(*arguments)
    assert not out.exists()
    with pytest.raises(OSError) as refusal:
        write_report([run], run / "log.csv/report.html")
    assert refusal.value.filename == str(run / "log.csv/report.html")


def write_rounds(folder, *rounds):
    """Each is its mean return and its trips."""
    rows = (f"{i},{100 * i},{i},{r},{trips}\n" for i, (r, trips) in enumerate(rounds, 1))
    header = "round,steps,policy_version,return_mean,trips\n"
    (folder / "validation.csv").write_text(header + "".join(rows))


def test_returns_on_different_targets_share_no_plot_and_no_best(tmp_path, show):
    for name, target, returns in (("a", "Oven", [4e5, 5e5]), ("b", "<i>Pole", [-9, -1])):
        make_run(
            tmp_path / "runs" / name, config={"target": {"gymnasium": target}}, returns=returns
        )
    page = show(tmp_path / "runs")
    names = "[...document.querySelectorAll('#curves .plot')].map(p => p.data.at(-1).name)"
    assert page.js(names) == ["a", "b"]
    assert "<i>Pole" in page.text("#curves") and "<i>Pole" in page.text("#overview")
    assert "Best validation return" not in page.text("#overview")


def test_many_configs_have_their_own_colours_and_labels_and_can_be_hidden(tmp_path, show):
    for n in range(12):
        algorithm = {"actor_learning_rate": n / 1000, "critic_learning_rate": n, "batch_size": n}
        make_run(tmp_path / f"runs/{n:02}", config={"algorithm": algorithm}, returns=[n])
    page = show(tmp_path / "runs")
    assert len({t["line"]["color"] for t in traces(page, "curves")}) == 12
    assert "actor_learning_rate = 0.011, batch_size = 11, critic_" in page.text("#curves .legend")
    page.js("document.querySelector('#curves .legend input').click()")
    assert [t["y"] for t in traces(page, "curves")] == [[n] for n in range(1, 12)]


def test_beside_seeds_a_band_never_means_the_range_of_episodes(tmp_path, show):
    for name, config in {"a": {"seed": 0}, "b": {"seed": 1}, "c": {"seed": 0, "x": 1}}.items():
        make_run(tmp_path / "runs" / name, config=config, returns=[1, 2])
    assert sum("fill" in t for t in traces(show(tmp_path / "runs"), "curves")) == 1


def test_rounds_with_a_trip_are_marked_and_an_unscored_policy_is_not_the_best(tmp_path, show):
    spec = make_spec()
    run = make_run(tmp_path / "run", spec, [random_episode(spec, 9, 0)], random_policy(spec))
    write_rounds(run, (-5, 0), (-1, 2), (-3, 0))
    crosses = trace(page := show(run), "curves", "Round of run with a trip")
    assert (crosses["x"], crosses["y"]) == ([200], [-1])
    assert "What the latest policy" in page.text("#map")


def test_a_bad_sensor_does_not_stretch_the_map(tmp_path, show):
    spec = make_spec()
    good, glitch, loose = (random_episode(spec, 9, n, id=f"{n}", minion=f"m{n}") for n in range(3))
    glitch.observations[-1] = loose.observations[3] = 1e6
    episodes = [replace(good, source="rig"), replace(glitch, cause="trip"), loose]
    run = make_run(tmp_path / "run", spec, episodes, random_policy(spec))
    Operator(run).set_aside(lambda episode: episode.id == "2", "loose")
    surface = traces(page := show(run), "map")[0]
    assert max(surface["x"] + surface["y"]) < 1e5
    assert "Set aside: 1 episode" in page.text("#bench") and "m0\tsimulator\trig" in page.text()
