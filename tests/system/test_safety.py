"""Nothing harmed: a real minion on mock hardware."""

import os
import re
import signal
import subprocess

import numpy as np
import psutil
import pytest

from tests.processes import BIN, is_gone, wait_until
from tests.system import scripted_master

master, site = scripted_master.master, scripted_master.site

# Only a signal or a fault ends such an episode.
ENDLESS = {"steps": 10**6, "realtime": {"period": 0.01, "max_overruns": 100}}
IMPATIENT = {"step_timeout_seconds": 3, "reset_timeout_seconds": 3}
IMPATIENT_STEP = {"step_timeout_seconds": 3}


def test_the_safe_state_comes_before_between_and_after_episodes(site, master):
    site.build()
    master.give(2)
    minion = site.minion()
    episodes = master.episodes(2)
    master.finish()
    minion.expect(0)
    assert site.story == "open safe reset step safe reset step safe close"
    applied = np.concatenate([episode.actions for episode in episodes]).ravel()
    assert applied.tolist() == [float(action) for action in site.details("step")]
    assert master.hellos[0].hardware and master.hellos[0].parameters == {}


@pytest.mark.parametrize(
    ("bench", "words"),
    [({"factory": "without_safe_state"}, "safe_state()"), ({"steps": None}, "max_episode_steps")],
)
def test_hardware_that_lacks_a_safeguard_is_refused(site, master, bench, words):
    site.build(**bench)
    master.give()
    assert words in site.minion().expect(2)
    assert "reset" not in site.events and not master.hellos


def test_hardware_that_is_not_armed_is_not_even_opened(site):
    site.build()
    assert "--arm" in site.minion(arm=False).expect(2)
    assert site.events == []


@pytest.mark.posix
@pytest.mark.parametrize("answer", ["yes", ""])
def test_the_prompt_arms_only_on_yes(site, master, answer):
    site.build()
    master.finish()
    keyboard, terminal = os.openpty()
    minion = site.minion(arm=False, stdin=terminal)
    minion.wait_for("Type yes")
    assert site.events == []
    os.write(keyboard, f"{answer}\n".encode())
    minion.expect(0 if answer else 2)
    assert site.story == ("open safe close" if answer else "")
    os.close(keyboard)
    os.close(terminal)


def test_a_second_minion_cannot_open_the_device(site, master, lab):
    site.build()
    first = site.minion()
    first.wait_for("joined")
    assert "in use" in site.minion(spool=lab.folder / "other").expect(2)
    assert site.story == "open safe"


@pytest.mark.posix
@pytest.mark.parametrize(
    ("name", "whom"),
    [
        ("SIGINT", "group"),
        ("SIGHUP", "group"),
        ("SIGTERM", "minion"),
        ("SIGTERM", "control"),
        ("SIGTERM", "both"),
    ],
)
def test_a_signal_ends_in_the_safe_state_and_the_steps_reach_the_master(site, master, name, whom):
    site.build(**ENDLESS)
    master.give()
    minion = site.minion(start_new_session=True)
    site.wait_for("step", 3)
    pids = {"group": [-minion.pid], "minion": [minion.pid], "control": [site.control_pid]}
    for pid in pids.get(whom, [minion.pid, site.control_pid]):
        os.kill(pid, signal.Signals[name])
    minion.expect(130)
    assert site.story == "open safe reset step safe close"
    if whom != "both" or not site.spooled:  # two signals also mean: do not wait for the upload
        (episode,) = master.episodes(1)
        assert (len(episode), episode.cause) == (site.events.count("step"), "stop")


@pytest.mark.posix
def test_further_signals_do_not_interrupt_the_safe_state(site, master):
    site.build({"safe_state 2": "driver_gate"}, **ENDLESS)
    master.give()
    minion = site.minion()
    site.wait_for("step")
    minion.terminate()
    site.wait_for("safe_state", 2)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        os.kill(minion.pid, number)
        os.kill(site.control_pid, number)
    site.open_gate()
    minion.expect(130)
    assert site.events.count("safe") == site.events.count("safe_state")
    assert site.story == "open safe reset step safe close"


@pytest.mark.posix
def test_a_signal_while_the_control_process_starts_is_no_fault(site):
    site.build()
    minion = site.minion(start_new_session=True)
    children = psutil.Process(minion.pid).children
    wait_until(lambda: len(children()) == 3, "the tracker, the standby and the control process")
    os.killpg(minion.pid, signal.SIGINT)
    minion.expect(130)
    assert site.story == "open safe close"


@pytest.mark.posix
def test_under_nohup_a_hangup_stops_nothing(site, master):
    site.build({"step 2": "gate"})
    master.give(2)
    minion = site.minion(prefix=["nohup"])
    site.wait_for("step", 2)
    os.kill(minion.pid, signal.SIGHUP)
    os.kill(site.control_pid, signal.SIGHUP)
    site.open_gate()
    assert [len(episode) for episode in master.episodes(2)] == [5, 5]


@pytest.mark.posix
def test_a_suspended_minion_does_not_leave_the_bench_in_mid_motion(site, master):
    site.build({"step 2": "gate"})
    master.give()
    minion = site.minion(start_new_session=True)
    site.wait_for("step", 2)
    os.killpg(minion.pid, signal.SIGSTOP)
    site.open_gate()
    site.wait_for("safe", 2)
    os.killpg(minion.pid, signal.SIGCONT)
    assert len(master.episodes(1)[0]) == 5


def test_a_safe_state_that_prints_works_after_the_terminal_has_gone(site, master, lab):
    site.build({"safe_state 2": "print"})
    command = [BIN / "lexci-minion", site.config, "--master", master.address, "--arm"]
    with subprocess.Popen(command, cwd=lab.folder, stdout=subprocess.PIPE) as minion:
        try:
            minion.stdout.close()
            master.give()
            master.episodes(1)
        finally:
            master.finish()
    assert minion.returncode == 0
    assert site.events.count("safe") == site.events.count("safe_state")


def test_after_a_fault_the_minion_reports_it_and_tries_again(site, master):
    site.build({"step 3": "raise"})
    master.give()
    site.minion()
    wait_until(lambda: master.released == [0] and "the inverter has tripped" in master.errors)
    master.give()
    assert [(len(e), e.cause) for e in master.episodes(2)] == [(2, "fault"), (5, "")]
    assert site.story == "open safe reset step safe close open safe reset step safe"


def test_a_crashed_control_process_is_replaced_by_one_that_makes_the_bench_safe(site, master):
    site.build({"step 4": "crash"})
    master.give()
    site.minion()
    wait_until(lambda: master.released == [0] and re.search("exit code -?9", master.errors))
    master.give()
    wait_until(lambda: any(upload.completes_job for upload in master.uploads))
    assert site.story == "open safe reset step open safe close open safe reset step safe"


def test_a_nan_from_a_sensor_never_reaches_the_actuator(site, master):
    site.build({"step 2": "nan"}, safety={"max_faults": 1})
    master.give(2)
    assert "observation[0] is nan" in site.minion().expect(1)
    assert master.uploads[0].episode.set_aside and master.uploads[0].batch is None
    assert [10 <= float(action) <= 20 for action in site.details("step")] == [True, True]


def test_faults_in_a_row_latch_across_restarts_until_someone_clears_it(site, master, lab):
    site.build({"reset": "raise always"}, safety={"max_faults": 2})
    master.give(2)
    assert "2 faults in a row" in site.minion().expect(1)
    assert site.story == "open safe reset safe close open safe reset safe close"
    assert "latched" in master.errors

    site.build()
    events = site.events
    assert "lexci clear" in site.minion().expect(1)
    assert "latched" in lab.run("lexci", "check", site.config, "--arm", status=1)
    assert site.events == events

    assert "the inverter has tripped" in lab.run("lexci", "clear", site.config)
    master.give()
    site.minion()
    master.episodes(1)


def test_a_good_episode_between_faults_starts_the_count_again(site, master):
    site.build({"reset 1": "raise", "reset 2": "raise"}, safety={"max_faults": 2})
    master.give(4)
    site.minion()
    master.episodes(2)
    assert master.released == [0, 2]


@pytest.mark.parametrize(
    ("plan", "story"),
    [
        ({"step 2": "hang_with_the_gil"}, "open safe reset step open safe close"),
        ({"reset": "hang"}, "open safe reset open safe close"),
    ],
)
def test_a_hang_is_killed_made_safe_afresh_and_latched(site, master, plan, story):
    site.build(plan, safety=IMPATIENT)
    master.give(2)
    call = next(iter(plan)).split()[0]
    assert f"{call} hung" in site.minion().expect(1)
    assert site.story == story
    assert not psutil.pid_exists(int(site.details("open")[0]))
    assert f"{call} hung" in master.errors
    assert "latched" in site.minion().expect(1)


def test_a_hung_safe_state_does_not_cost_the_episode_before_it(site, master):
    site.build({"safe_state 2": "hang"}, safety=IMPATIENT)
    master.give()
    assert "safe_state hung" in site.minion().expect(1)
    assert [(len(episode), episode.cause) for episode in master.episodes(1)] == [(5, "")]
    assert site.story == "open safe reset step open safe close"


def test_a_safe_state_that_keeps_failing_latches_and_says_so(site, master):
    site.build({"safe_state": "raise always"})
    master.give()
    assert "NO SAFE STATE WAS REACHED" in site.minion().expect(1)
    assert site.story == "open close open close"
    assert "latched" in site.minion().expect(1)


@pytest.mark.parametrize("mishap", ["raise", "hang"])
def test_a_safe_state_that_fails_after_the_minion_was_killed_is_tried_afresh(site, master, mishap):
    site.build({"safe_state 2": mishap}, safety={"reset_timeout_seconds": 3}, **ENDLESS)
    master.give()
    site.minion()
    site.wait_for("step")
    minion, control, standby = site.processes()
    minion.kill()
    wait_until(lambda: is_gone(control) and is_gone(standby))
    assert "put in its safe state" in site.minion().expect(1)
    assert site.story.endswith("open safe close") and site.events.count("open") == 2


@pytest.mark.parametrize(
    ("whom", "fate", "mishap"),
    [
        ("minion", "kill", "hang"),
        ("minion", "suspend", "hang"),
        ("standby", "kill", "hang"),
        ("standby", "suspend", "hang"),
        ("minion", "suspend", "crash"),
    ],
)
def test_the_bench_is_made_safe_and_latched_whichever_supervisor_fails(
    site, master, lab, whom, fate, mishap
):
    site.build({"step 1": "helper", "step 2": f"gate_then_{mishap}"}, safety=IMPATIENT_STEP)
    master.give()
    launched = site.minion()
    site.wait_for("step", 2)
    minion, control, standby = site.processes()
    getattr(minion if whom == "minion" else standby, fate)()
    site.open_gate()
    site.wait_for("close")
    assert is_gone(control) and is_gone(int(site.details("helper")[0]))
    cause = {"hang": "step hung", "crash": "control process died"}[mishap]
    assert cause in lab.run("lexci", "check", site.config, "--arm", status=1)
    if (whom, fate) == ("minion", "suspend"):
        minion.resume()
    if (whom, fate) != ("minion", "kill"):
        assert cause in launched.expect(1) and "put in its safe state" in launched.output
    wait_until(lambda: is_gone(standby))
    assert site.story == "open safe reset step helper step open safe close"


def test_a_rescue_that_is_killed_is_taken_over(site, master):
    site.build({"step 2": "gate_then_crash"})
    master.give()
    site.minion()
    site.wait_for("step", 2)
    (site.lab.folder / "plan.json").write_text('{"open": "crash"}')
    site.open_gate()
    wait_until(lambda: "put in its safe state. The bench is latched" in master.errors)
    assert site.story == "open safe reset step open safe close"
    assert site.events.count("open") == 3


def test_hardware_is_armed_for_one_run_only(site, master):
    site.build()
    minion = site.minion()
    minion.wait_for("joined")
    master.stop()
    master.run_id = "two"
    master.give()
    master.start()
    assert "arm the minion again" in minion.expect(1)
    assert site.story == "open safe close"


def test_good_fragments_do_not_excuse_a_fault_that_ends_every_episode(site, master):
    site.build(
        {"step 4": "raise always"},
        safety={"max_faults": 2},
        realtime={"period": 0.2, "max_overruns": 100},
    )
    master.give(20, fragment_steps=2)
    assert "2 faults in a row" in site.minion().expect(1)


def test_what_a_hung_target_has_started_dies_with_it(site, master):
    site.build({"step 1": "helper", "step 2": "hang"}, safety=IMPATIENT)
    master.give()
    site.minion().expect(1)
    wait_until(lambda: is_gone(int(site.details("helper")[0])))


def test_a_control_process_that_freezes_while_idle_is_replaced_and_latches(site, master):
    site.build(safety={"reset_timeout_seconds": 3})
    minion = site.minion()
    minion.wait_for("joined")
    psutil.Process(site.control_pid).suspend()
    assert "idle control process hung" in minion.expect(1)
    assert site.story == "open safe open safe close"
