"""A minion and the light commands under Wine, with a real master. This file runs on Linux."""

import json

from tests.processes import ROOT, free_address, read_summary, wait_until

WINE = ROOT / "tools/wine.sh"
UTF_8 = {"PYTHONIOENCODING": "utf-8"}  # a pipe would get Windows' code page


def test_a_windows_bench_trains_over_tls_and_is_operated_from_there(lab):
    def start(module, *arguments):
        return lab.start(WINE, "-m", f"lexci.cli.{module}", *arguments, env=UTF_8)

    def lexci(*arguments):
        return start("tool", *arguments).expect(0)

    def status():
        return json.loads(lexci("status", "--json", *operator))

    assert r'"Prüfstand 3\experiment.yaml"' in lexci("init", "Prüfstand 3")
    config, operator = "Prüfstand 3/experiment.yaml", ("--join", "run/operator.json")
    hardware = ("--set", "target.simulator=false")
    assert "Ready to train" in lexci("check", config, *hardware, "--arm")
    flags = ("--run-dir", "run", "--minions", 0, "--listen", free_address())
    changes = ("--set", "link.secure=true", "--set", "stop.steps=null")
    master = lab.start("lexci-master", config, *flags, *changes)
    master.wait_for("listening on")
    minion = start("minion", config, *hardware, "--arm", "--join", "run/join.json")
    wait_until(lambda: status()["steps"] >= 600)
    lexci("pause", *operator)
    assert status()["status"] == "paused"
    lexci("resume", *operator)
    lexci("stop", *operator)
    minion.expect(0)
    master.expect(0)

    summary = read_summary(lab.folder / "run")
    assert summary["status"] == "stopped" and summary["unused_steps"] == 0
    assert "stopped" in lexci("status", "run")
    assert json.loads(lexci("eval", "run", config, "--json"))["episodes"] == 5
    lexci("export", "run", "--format", "c", "--out", "firmware")
    assert (lab.folder / "firmware/policy.c").exists()
    lexci("import", "run", "--out", "dataset")
    assert "not latched" in lexci("clear", config)
