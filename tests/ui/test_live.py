"""Each act in the browser, and its effect on a real run."""

import json
import shutil
import signal

import numpy as np
import pytest

import lexci
from tests.processes import free_address, read_summary, wait_until
from tests.system.watching import present, status_when
from tests.ui import bench
from tests.ui.visitor import serve

RIG = "<b>rig & 'co'"
REASON = '<script>alert("loose")</script> sensor'


def bench_config(lab, **sections):
    shutil.copy(bench.__file__, lab.folder)
    settings = {
        "target": {
            "factory": "./bench.py:Bench",
            "kwargs": {"period": 0.02},
            "max_episode_steps": 30,
            "observation_names": ["flow [l/min]", "setpoint [l/min]"],
            "action_names": ["valve [%]"],
        },
        "task": {"track": {"flow": {"reference": "setpoint", "tolerance": 1.5}}},
        "algorithm": {"name": "ddpg", "hidden": [8], "batch_size": 8},
        "safety": {
            "observation_limits": {"flow": [None, bench.SPIKE - 1]},
            "action_high": 70,
            "hook": "./bench.py:joystick",
            "step_timeout_seconds": 100,
            "max_faults": 2,
            "retry_seconds": 0.1,
        },
        "realtime": {"period": 0.02, "max_overruns": 100},
        "exploration": {"warmup_steps": 0},
        "training": {"schedule": "stream", "steps_per_cycle": 30, "updates_per_step": 0.1},
        "validation": {"every_steps": 60, "episodes": 1},
        "stop": {"steps": 1_000_000},
        "fleet": {"minions": 0},
        "link": {"listen": free_address()},
    }
    return lab.config(**(settings | sections))


def test_a_person_watches_a_bench_and_does_each_act(lab, page):
    config, run = bench_config(lab), lab.folder / "run"
    master = lab.start("lexci-master", config, "--run-dir", run)
    master.wait_for("lexci ui")
    ui, url = serve(lab, run)

    def when(condition):
        return status_when(master, run, condition)

    assert "lexci clear" in page.visit(url).sees("#now", "Waiting for a minion")
    page.sees("#state", "… Waiting")
    assert "emergency stop" in page.text("#acts")
    assert "No episode has been recorded" in page.text("#list")
    rig = lab.start("lexci-minion", config, "--arm", "--name", RIG)
    simulator = ("--name", "sim", "--set", "target.simulator=true", "--set", "safety.hook=null")
    (elsewhere := lab.folder / "elsewhere").mkdir()
    sim = lab.start(shutil.which("env"), "-C", elsewhere, rig.args[0], config, *simulator)
    when(lambda status: len(present(status)) == 2)

    # The scope.
    page.sees("#now", RIG)
    page.chooses("scope", "Minion", RIG)
    page.sees("#scope-strips", "upper trip limit 94")
    (lab.folder / "takeover").touch()
    page.sees("#scope-foot", "Takeover")
    (lab.folder / "takeover").unlink()
    while "flow is 95" not in page.text("#scope-foot"):  # a busy machine may drop one's samples
        (lab.folder / "spike").touch()
        page.js("new Promise((wake) => setTimeout(wake, 1000))")
    (lab.folder / "spike").unlink(missing_ok=True)
    page.clicks("scope", "Freeze")
    page.sees("#scope-head", "Frozen")
    for _ in range(4):  # so that all of it is in view, however long that took
        page.clicks("scope", "Zoom out")
    flow, valve = page.plotted("scope", "flow"), page.plotted("scope", "valve")
    assert (flow["levels"], valve["levels"]) == (["trip limit 94"], ["bound 0", "bound 70"])
    assert max(filter(None, flow["observation"])) == bench.SPIKE
    assert {
        round(a - r, 4) for a, r in zip(flow["above"], flow["reference"], strict=True) if r
    } == {1.5}
    assert any(
        a == bench.HELD != p for a, p in zip(valve["action"], valve["proposed"], strict=True)
    )
    assert "Trip" in page.js("scope.drawn.marks.map((mark) => mark.label)")
    page.js("document.getElementById('scope-strips').focus()")
    page.presses("+")
    assert np.ptp(page.plotted("scope", "flow")["range"]) == pytest.approx(
        np.ptp(flow["range"]) / 2
    )
    page.clicks("scope", "reward")
    page.sees("#scope-strips", "reward")
    page.clicks("scope", "Freeze")

    # One minion.
    page.clicks("now", "Pause sim")
    when(lambda status: present(status)["sim"].reason == "paused")
    assert json.loads((run / "paused.json").read_text()) == ["sim"]
    page.clicks("now", "Resume sim")
    when(lambda status: not present(status)["sim"].paused)
    page.clicks("now", "Stop sim")
    assert "stopped by the operator" in sim.expect(0)

    # The run, by keyboard.
    page.js("document.querySelector('#links a:last-child').focus()")
    page.presses("Tab")
    page.presses("Enter")
    paused = when(lambda status: present(status)[RIG].reason == status.status == "paused")
    page.sees("#scope-head", "Not live")
    page.sees("#state", "Paused")
    page.presses("Enter")  # the focus has stayed through all those updates
    when(lambda status: status.status == "running" and status.steps > paused.steps)

    # What the scope showed is what the run has stored.
    episodes = lexci.load_episodes(run)
    tripped = [episode for episode in episodes if episode.cause == "trip"]
    stored = np.concatenate([e.observations[:, 0] for e in episodes if e.minion == RIG])
    shown = [value for value in flow["observation"] if value is not None]
    assert np.abs(np.subtract.outer(shown, stored)).min(axis=1).max() < 1e-4

    # Setting aside.
    page.chooses("episodes", "With", "A trip")
    page.sees("#list", f"of {len(tripped)} episode")
    assert page.rows("list")[0]["Events"].endswith(tripped[-1].detail)
    page.chooses("episodes", "With", "Anything")
    page.chooses("episodes", "Kind", "Training")
    page.chooses("episodes", "Order", "Oldest first")
    number, first = next((n, e) for n, e in enumerate(episodes, 1) if e.kind == "training")
    page.clicks("list", f"Choose episode {number} to set aside")
    page.types("reason", REASON)
    page.presses("Enter")
    page.sees("#list", f"Reason: {REASON}")
    episodes = lexci.load_episodes(run, include_set_aside=True)
    assert [(e.id, e.set_aside) for e in episodes if e.set_aside] == [(first.id, REASON)]
    master.wait_for("replay memory is rebuilt without")

    # Faults, and the latch.
    (lab.folder / "fault").touch()
    rig.expect(1)
    text = page.sees("#now", f"{RIG} is latched")
    assert bench.FAULT in text and "lexci clear" in text
    page.sees("#state", "Latched")
    assert page.js("document.querySelectorAll('body img, body b, main script').length") == 0

    # Stop is in view at the page's end too, and on a tablet.
    page.resize(768, 1024, touch=True)
    page.sees("#downloads", "Report")
    assert page.js("document.documentElement.scrollWidth") == 768
    page.clicks("acts", "■ Stop run")
    assert "the operator said stop" in master.expect(0)
    page.sees("#state", "Stopped")
    assert f"{RIG} is latched" in page.text("#now")
    ui.send_signal(signal.SIGINT)
    assert ui.expect(0).splitlines() == [f"Open {url}"]


def test_a_joined_page_shows_a_lost_master_and_goes_on_after_its_resume(lab, page):
    config = bench_config(lab, link={"listen": free_address(), "secure": True})
    run, saved = lab.folder / "run", lab.folder / "saved"
    start = ("lexci-master", config, "--run-dir", run)
    master = lab.start(*start)
    master.wait_for("lexci ui")
    shutil.copy(run / "operator.json", lab.folder)
    ui, url = serve(lab, "--join", "operator.json")
    rig = lab.start("lexci-minion", config, "--arm", "--join", run / "join.json")
    page.visit(url).sees("#scope-head", "● Live")

    def is_cut_off():
        page.sees("#alerts", "Nothing on this page is live")
        assert "No connection" in page.text("#state") and "Not live" in page.text("#scope-head")
        assert page.js("getComputedStyle(document.querySelector('#now .tiles')).opacity") == "0.5"

    ui.send_signal(signal.SIGSTOP)  # no error comes, only silence
    is_cut_off()
    ui.send_signal(signal.SIGCONT)
    page.sees("#scope-head", "● Live")
    page.sees("#rounds", "mean error")

    master.kill()
    is_cut_off()
    page.clicks("acts", "■ Stop run")
    page.sees("#alerts", "The command to stop the run is not confirmed")
    master = lab.start(*start, "--resume")
    page.sees("#scope-head", "● Live")
    page.until("!document.getElementById('lost')")
    page.clicks("alerts", "Dismiss")
    page.chooses("episodes", "Order", "Oldest first")
    page.clicks("list", "Choose episode 1 to set aside")
    page.types("reason", "from afar")
    page.presses("Enter")
    page.sees("#list", "Reason: from afar")
    assert lexci.load_episodes(run, include_set_aside=True)[0].set_aside == "from afar"
    rig.kill()  # so it reports nothing
    assert "lexci clear" in page.sees("#now", "the state of its bench is not known")
    page.sees("#state", "Bench gone")
    page.clicks("acts", "■ Stop run")
    master.expect(0)

    # Its master is gone, and all that the run has left is still there.
    page.sees("#state", "Stopped")
    assert "is gone" not in page.sees("#now", f"{read_summary(run)['steps']:,}")
    page.sees("#list", f"of {len(lexci.load_episodes(run, include_set_aside=True))} episodes")
    saved.mkdir()
    best = (run / "policies/best.lexci").read_bytes()
    wait_until(lambda: page.downloads("lexci", saved).read_bytes() == best, "the best policy")
    ui.kill()
    is_cut_off()
