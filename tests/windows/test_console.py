"""What a user does to the console of a minion on Windows."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from lexci.core.shell import command_line
from tests.processes import BIN, is_gone, wait_until
from tests.system import scripted_master

master, site = scripted_master.master, scripted_master.site

ENDLESS = {"steps": 10**6, "realtime": {"period": 0.02, "max_overruns": 100}}
OWN_CONSOLE = {"creationflags": subprocess.CREATE_NO_WINDOW}


def on_console(process, act):
    command = [sys.executable, Path(__file__).with_name("console.py"), str(process.pid), act]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("act", ["ctrl-c", "ctrl-break", "close"])
def test_a_stop_at_the_console_ends_in_the_safe_state_and_loses_no_step(site, master, act):
    site.build(**ENDLESS)
    master.give()
    minion = site.minion(**OWN_CONSOLE)
    site.wait_for("step", 3)
    processes = site.processes()
    on_console(minion, act)
    wait_until(lambda: all(map(is_gone, processes)))
    assert site.story == "open safe reset step safe close"
    if act != "close":
        minion.expect(130)
    (episode,) = master.episodes(1)
    assert (len(episode), episode.cause) == (site.events.count("step"), "stop")


def test_a_safe_state_may_take_longer_than_windows_waits_after_a_close(site, master):
    site.build({"safe_state 2": "gate"}, **ENDLESS)
    master.give()
    minion = site.minion(**OWN_CONSOLE)
    site.wait_for("step", 3)
    link, control, standby = site.processes()
    on_console(minion, "close")
    wait_until(lambda: is_gone(link))
    site.open_gate()
    wait_until(lambda: is_gone(control) and is_gone(standby))
    assert site.story == "open safe reset step safe close"
    steps = site.events.count("step")
    site.minion()
    assert len(master.episodes(1)[0]) == steps


def test_a_hang_is_made_safe_and_latched_after_the_console_is_closed(site, master, lab):
    site.build({"step 2": "hang_with_the_gil"}, safety={"step_timeout_seconds": 15})
    master.give()
    minion = site.minion(**OWN_CONSOLE)
    site.wait_for("step", 2)
    on_console(minion, "close")
    site.wait_for("close")
    assert site.story == "open safe reset step open safe close"
    assert "step hung" in lab.run("lexci", "clear", site.config)


def test_ctrl_break_ends_a_check_once_the_bench_is_safe(site, lab):
    site.build(**ENDLESS)
    check = lab.start("lexci", "check", site.config, "--arm", "--steps", 10**6, **OWN_CONSOLE)
    site.wait_for("step")
    on_console(check, "ctrl-break")
    check.expect(130)
    assert site.story == "open safe reset step safe close"


def test_what_the_target_prints_shows_in_the_console(site, master, lab):
    site.build({"safe_state 1": "print"})
    command = [BIN / "lexci-minion", site.config, "--master", master.address, "--arm"]
    line = f"{command_line(map(str, command))} >CONOUT$ 2>&1"
    with subprocess.Popen(line, shell=True, cwd=lab.folder, **OWN_CONSOLE) as shell:
        try:
            site.wait_for("safe")
            wait_until(lambda: "parking" in on_console(shell, "read"))
        finally:
            master.finish()


def test_the_can_starter_works_with_the_commands_that_init_prints(lab):
    *_, plant, check, _ = lab.run("lexci", "init", "a bus", "--kind", "can").splitlines()
    shell = (os.environ["COMSPEC"], "/c", "typed.bat")
    (lab.folder / "typed.bat").write_text(plant)
    lab.start(*shell).wait_for("is on the bus")
    (lab.folder / "checked.bat").write_text(f"{check} --arm --set target.can.stale_seconds=4")
    assert "Ready to train" in lab.run(*shell[:2], "checked.bat")
