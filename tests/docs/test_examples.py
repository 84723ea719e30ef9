"""Each page's commands and Python run as printed, in its order. A test is named for its page.

A test supplies what its page presumes. It may shorten runs and move them to free ports.
"""

import inspect
import json
import re
import shutil
import signal

import numpy as np
import pytest
import yaml

import lexci
from lexci.config.opcua import OpcUa
from lexci.targets.signals.opcua import credentials
from minion_stubs.firmware import emulate
from tests import cpp_minion
from tests.docs import presumed
from tests.docs.pages import PAGES, Page
from tests.docs.reader import Reader, swapped
from tests.processes import BIN, PATIENCE, ROOT, free_address, read_csv, read_summary, wait_until
from tests.programs import need_programs, skip_without
from tests.system.watching import training_episodes

ANY_PORT = "--listen 127.0.0.1:0"
SHORT = f"{ANY_PORT} --set stop.steps=200 --set validation.episodes=1"
NO_INSTALL = f"BIN={BIN} INSTALL=true PIP_NO_INDEX=1"  # make takes this environment as it is


def newest_run(reader):
    return max(reader.folder.glob("runs/*/run.json"), key=lambda p: p.stat().st_mtime).parent


def train(reader, beginning, add=SHORT, swap=None):
    """Runs a master to its end, and gives its run folder."""
    assert "Finished after" in reader.run(beginning, add, swap)
    return newest_run(reader)


def clone(reader, swap):
    """What make needs of a clone, with these changes to the Makefile."""
    (reader.folder / "Makefile").write_text(swapped((ROOT / "Makefile").read_text(), swap))
    (reader.folder / ".venv").mkdir()
    for name in ("pyproject.toml", "constraints.txt", "minion_stubs"):
        (reader.folder / name).symlink_to(ROOT / name)


def test_every_page_with_an_example_has_its_test():
    for page in PAGES.values():
        assert "```" not in page.prose and "~~~" not in page.prose, page.name
        languages = {block.language for block in page.blocks}
        assert languages <= {"sh", "python", "yaml", "c", "text", ""}, page.name
        if page.commands_to_run or page.in_language("python"):
            test = globals().get(f"test_{page.name.replace('-', '_')}")
            assert test and "reader" in inspect.signature(test).parameters, f"{page.name} has none"


def test_a_command_or_a_line_of_python_that_is_left_out_is_named(lab, tmp_path_factory):
    path = lab.folder / "page.md"
    path.write_text("```python\nif 0:\n    1\n```\n- A list\n  ```sh\n  true\n  false\n  ```\n")
    reader = Reader(Page(path), lab, tmp_path_factory.mktemp("marks"))
    reader.save_python("if", "example.py")
    lab.run("python", "example.py")
    reader.run("true")
    with pytest.raises(AssertionError, match=r"lines of page\.md: \[3, 8\]"):
        reader.finish()


def test_README(reader):
    clone(reader, {"lexci-master pendulum": f"lexci-master pendulum {SHORT}"})
    assert read_summary(train(reader, "make run", NO_INSTALL))["steps"] == 200
    reader.run("lexci init")
    assert "Ready to train" in reader.run("lexci check")
    assert lexci.load_policy(train(reader, "lexci-master")).act([0, 1500]).shape == (1,)


def test_tutorial(reader):
    need_programs("cc")
    reader.run("lexci init")
    [shown] = [block for block in reader.page.in_language("yaml") if "baseline:" in block.text]
    stub = yaml.safe_load((reader.folder / "heater/experiment.yaml").read_text())
    del stub["target"]["device"]
    assert yaml.safe_load(shown.text) == stub
    assert "Ready to train" in (output := reader.run("lexci check")) and "warning" not in output
    few_updates = "--set training.updates_per_step=0.3"
    output = reader.run("lexci-master", f"{ANY_PORT} {few_updates} --set stop.steps=720")
    assert "The best policy beats the baseline PID" in output
    output = reader.run("lexci eval", swap={"--episodes 10": "--episodes 2"})
    assert "baseline PID" in output and "Delay margin" in output
    assert "report.html" in reader.run("lexci report")

    reader.run("lexci export")
    [program] = reader.page.in_language("c")
    (reader.folder / "main.c").write_text(program.text)
    reader.run("cc ", "-Wall -Wextra -Werror")
    temperatures = np.loadtxt(reader.run("./heater_loop").splitlines(), usecols=3)
    np.testing.assert_allclose(temperatures, [50, 40, 55, 45], atol=0.25)


def test_evidence(reader):
    shutil.copytree(ROOT / "tests/fixtures/stored/v2/run", reader.folder / "RUN")
    reader.shell("lexci init heater --kind tracking").expect(0)
    assert "95% interval" in reader.run("lexci eval RUN --episodes")
    assert "baseline: mean return" in reader.run("lexci eval heater")
    assert "perturb.delay_seconds" in reader.run("lexci eval RUN --vary")
    assert "Delay margin" in reader.run("lexci eval RUN", swap={"--episodes 10": "--episodes 1"})
    assert "has 2 episodes" in reader.run("lexci eval RUN --out")
    reader.run("lexci export")
    assert ",baseline,validation," in (reader.folder / "traces.csv").read_text()


def test_plant_models(reader):
    presumed.write_pid_log(reader.folder / "pid.csv")
    for part, name in (("# map", "map"), ("# on_model", "on_model"), ("# on_bench", "on_bench")):
        reader.save_yaml(part, f"{name}.yaml")
    assert "the map names no reward" in reader.run("lexci import")
    [shown] = reader.page.in_language("text")
    assert reader.run("lexci identify").splitlines()[:4] == shown.text.splitlines()[:4]
    short = f"{ANY_PORT} --set stop.steps=540 --set training.updates_per_step=0.5"
    reader.run("lexci-master on_model.yaml", short)
    assert 0 <= read_summary(reader.folder / "on_model")["outside_data_steps"] < 100
    assert "outside the plant model's data" in reader.run("lexci eval on_model --vary")
    scores = json.loads(reader.run("lexci eval on_model on_bench.yaml", "--json"))
    assert scores["tracking"]["flow"]["mean_error"] < 4  # a valve that stands still has about 11
    summary = read_summary(
        train(reader, "lexci-master on_bench.yaml", f"{short} --set stop.steps=180")
    )
    assert (summary["recorded_steps"], summary["steps"]) == (1800, 180)


def test_tracking(reader):
    need_programs("cc")
    reader.save_yaml("kp: 2", "valve.yaml")
    short = f"{ANY_PORT} --set stop.steps=360 --set training.updates_per_step=0.2"
    output = reader.shell(f"lexci-master valve.yaml --run-dir RUN {short}").expect(0)
    assert "the baseline PID" in output
    reader.run("lexci export")
    assert "#define POLICY_TRACKING 1" in (reader.folder / "policy/policy.h").read_text()


def test_connecting_a_bench(reader):
    reader.run("lexci init")
    assert "Ready to train" in reader.run("lexci check")
    assert read_summary(train(reader, "lexci-master"))["steps"] == 200

    # The stub as hardware, with TLS as off loopback.
    stub = reader.folder / "my_bench"
    shutil.copy(stub / "bench.py", reader.folder)
    config = swapped((stub / "experiment.yaml").read_text(), {"simulator: true": ""})
    (reader.folder / "experiment.yaml").write_text(config)
    secure = "--run-dir remote --set link.secure=true --set stop.steps=50"
    master = reader.start("lexci-master", secure, {"0.0.0.0:50515": "127.0.0.1:0"})
    master.wait_for("join.json")
    shutil.copy(reader.folder / "remote/join.json", reader.folder)
    reader.run("lexci-minion")
    master.expect(0)
    assert {e.source for e in lexci.load_episodes(reader.folder / "remote")} == {"hardware"}

    reader.save_python("# steps.py", "steps.py")
    reader.save_yaml("./steps.py", "steps.yaml")
    assert "postprocessing: 20 transitions" in reader.shell("lexci check steps.yaml").expect(0)


def test_running(reader, finished_run):
    run = shutil.copytree(finished_run, reader.folder / "runs/pendulum-20270131-143000-4711")
    (reader.folder / "RUN").symlink_to(run)
    address = free_address()
    idle = f"--listen {address} --minions 0 --set training.updates_per_step=0"
    master = reader.start("lexci-master", idle, {"50000": 10**9})
    master.wait_for("listening on")
    reader.run_mentioned("lexci pause")
    assert json.loads(reader.shell("lexci status --json").expect(0))["status"] == "paused"
    reader.run_mentioned("lexci resume")
    minion = reader.shell(f"lexci-minion --name rig --master {address}")
    wait_until(lambda: any(e.minion == "rig" for e in training_episodes(run)), "an episode")
    minion.send_signal(signal.SIGINT)
    minion.expect(130)
    reader.run_mentioned("lexci stop")
    master.expect(0)
    assert read_summary(run)["steps"] > 400

    one_more_cycle = f"--minions 1 --set stop.steps={read_summary(run)['steps'] + 1}"
    reader.run("lexci-master RUN", f"{ANY_PORT} {one_more_cycle}")
    assert list(run.glob("policies/former-best-*.lexci"))

    spool = reader.folder / ".local/state/lexci/spools/named-rig"
    shutil.rmtree(spool)  # for one with episodes in it
    shutil.copytree(ROOT / "tests/fixtures/stored/v1/spool", spool)
    reader.run("lexci import")
    assert len(lexci.load_episodes(reader.folder / "rescued")) == 2

    reader.run("lexci set-aside", swap={"2027": 2001})
    episodes = lexci.load_episodes(run, include_set_aside=True)
    assert {(e.minion, e.set_aside) for e in episodes if e.set_aside} == {
        ("rig", "loose speed sensor")
    }

    assert "2 episodes" in reader.run("lexci eval RUN")
    reader.lab.config("other_bench.yaml", target={"gymnasium": "Pendulum-v1", "kwargs": {"g": 9}})
    assert json.loads(reader.run("lexci eval RUN/policies"))["episodes"] == 5


def test_changing(reader):
    short = f"{ANY_PORT} --set stop.steps=720 --set training.updates_per_step=0.2"
    reader.shell(f"lexci-master valve --run-dir RUN {short}").expect(0)
    output = reader.run("lexci-master RUN", ANY_PORT, {"2400": 720})
    assert "the run has changed: its task" in output
    assert "720 stored steps serve, with rewards computed again" in output
    shutil.copy(ROOT / "configs/valve.yaml", reader.folder / "new.yaml")
    assert read_summary(train(reader, "lexci-master new.yaml", short))["recorded_steps"] == 720


def test_safety(reader):
    (reader.folder / "bench.py").write_text(presumed.RUNAWAY_MOTOR)
    reader.save_python("import lexci", "bench.py")
    reader.save_yaml("hook:", "experiment.yaml")
    check = "lexci check experiment.yaml --arm --set realtime.max_overruns=100"
    assert "the brake is stuck" in reader.shell(check).expect(1)
    applied = np.loadtxt(reader.folder / "applied.txt")
    np.testing.assert_allclose(applied[:5], [0.4, 0.8, 1, 1, 1], rtol=1e-6)  # the joystick's
    assert "Cleared the latch" in reader.run("lexci clear")


def test_fmu_and_can(reader):
    need_programs("cc")
    reader.run("lexci init my_model")
    assert "Ready to train" in (output := reader.run("lexci check")) and "warning" not in output
    run = train(reader, "lexci-master", f"{ANY_PORT} --set validation.every_steps=1000")
    assert read_summary(run)["best_validation_return"] >= -200

    reader.run("lexci init my_bus")
    reader.start("python my_bus/plant.py").wait_for("is on the bus")
    patient = "--set target.can.stale_seconds=4"  # a loaded machine is no silent plant
    run = train(reader, "lexci-master", f"{SHORT} {patient} --set stop.steps=40")
    assert lexci.load_episodes(run)[0].aux["Temperature"].min() >= 25

    reader.save_python("# task.py", "my_bus/task.py")
    reader.save_python("def checksum", "my_bus/task.py")
    adapter = {"socketcan": "slcan", "can0": "./adapter\n    options: {sleep_after_open: 0}"}
    reader.save_yaml("dbc:", "my_bus/own.yaml", adapter)
    check = f"lexci check my_bus/own.yaml --arm {patient} --set realtime.max_overruns=100"
    assert "Ready to train" in reader.shell(check).expect(0)


def test_signal_plants(reader):
    patient = "--set target.signals.stale_seconds=30"  # a loaded machine is no silent plant
    reader.run("lexci init")
    assert re.search(r"\nflow +l/min +reads +\S+ +\S+ ms\n", reader.run("lexci check", patient))

    reader.save_python("# daq.py", "daq.py")
    reader.save_yaml("daq.py", "tank.yaml")
    (reader.folder / "board.py").write_text(presumed.BOARD)
    assert "Ready to train" in reader.shell(
        f"lexci check tank.yaml --arm --steps 2 {patient}"
    ).expect(0)
    pump, drain, alive = np.loadtxt(reader.folder / "outputs.txt").T
    assert (pump[[0, -1]].tolist(), drain[[0, -1]].tolist()) == ([0, 0], [1, 1])
    assert (3 in pump, sum(drain == 0)) == (True, 2) and np.diff(alive).all()


def train_the_valve_briefly(reader, kind, there):
    soon = f"--set 'target.{kind}.ready.flow=[12,60]' --set target.{kind}.settle_seconds=0"
    short = "--set target.max_episode_steps=10 --set stop.steps=10 --set validation=null"
    one_episode = f"{short} --set training.steps_per_cycle=10"
    run = train(reader, "lexci-master", f"{ANY_PORT} {there} {soon} {one_episode}")
    (episode,) = lexci.load_episodes(run)
    assert len(episode) == 10 and episode.observations[0, 0] >= 12


def test_opc_ua(reader):
    need_programs("openssl")
    address = free_address()
    reader.run("lexci init")
    reader.start("python my_plc/plant.py", address.split(":")[1]).wait_for(address)
    there = f"--set target.opcua.address=opc.tcp://{address} --set target.opcua.stale_seconds=30"
    assert re.search(r"\nflow +l/min +reads +\S+ +\S+ ms\n", reader.run("lexci check", there))
    train_the_valve_briefly(reader, "opcua", there)

    reader.run("openssl")
    files = {"certificate": reader.folder / "client.pem", "key": reader.folder / "client.key"}
    made = credentials.key_pair(OpcUa.model_construct(**files), *files)
    assert credentials.application_uri(made.certificate) == "urn:bench:lexci"


def test_modbus(reader):
    address = free_address()
    reader.run("lexci init")
    reader.start("python my_plc/plant.py", address.split(":")[1]).wait_for(address)
    there = f"--set target.modbus.address={address} --set target.modbus.stale_seconds=30"
    assert re.search(r"\nvalve +% +writes +0 +\S+ ms\n", reader.run("lexci check", there))
    train_the_valve_briefly(reader, "modbus", there)


def test_xcp(reader):
    reader.run("lexci init")
    ecu = reader.start("python my_ecu/plant.py", "0")
    ecu.wait_for("udp://")
    address = re.search(r"udp://\S+", ecu.output)[0]
    there = f"--set target.xcp.address={address} --set target.xcp.stale_seconds=30"
    assert re.search(
        r"\nflow +l/min +reads +\S+ +\S+ ms +\S+ ms\n", reader.run("lexci check", there)
    )
    train_the_valve_briefly(reader, "xcp", there)


def test_firmware(reader):
    skip_without(emulate.missing_tools())
    chip = free_address()
    port = {"emulate.py": f"emulate.py --port {chip.split(':')[1]}"}
    there = f"--set target.serial.port=socket://{chip}"
    clone(reader, {**port, "lexci-master firmware": f"lexci-master firmware {SHORT} {there}"})
    (reader.folder / "RUN").symlink_to(train(reader, "make run-firmware", NO_INSTALL))
    assert "on-device simulator" in reader.run("python", there, port)
    assert "mean return" in reader.run("python", swap=port)

    own = shutil.copytree(ROOT / "minion_stubs/firmware", reader.folder / "own")
    shutil.copytree(ROOT / "lexci/export/c_runtime", own, dirs_exist_ok=True)
    for old, new in presumed.OWN_FIRMWARE.items():
        (own / old).rename(own / new)
    reader.run("make PLANT", "--directory own")
    assert (own / "build/firmware.elf").read_bytes().startswith(b"\x7fELF")

    run = train(reader, "LEXCI_DISCRETE=1", f"{SHORT} {there}", port)
    assert set(lexci.load_episodes(run)[0].actions.flat) == {-2, -1, 0, 1, 2}


def test_report(reader):
    reader.shell(f"lexci-master oven {SHORT}").expect(0)
    shutil.copytree(newest_run(reader), reader.folder / "runs/oven-copy")
    assert ": 1 run." in reader.run("lexci report")
    assert ": 2 runs." in reader.run("lexci report runs/oven-*")
    assert "<title>Oven: one step" in (reader.folder / "oven.html").read_text("utf-8")
    assert "report.html: 2 runs" in reader.run("lexci report runs --inputs")


def test_sweeps(reader, namespace):
    """One point. Its sweep is interrupted before Ray has started."""
    small = {"[0.9, 0.98]": [0.98], "samples: 4": "samples: 1", "seeds: 3": "seeds: 1"}
    reader.save_yaml("sweep:", "sweep.yaml", small | {"4000": 200, "episodes: 10": "episodes: 1"})
    reader.prefix, folder = namespace, reader.folder / "DIR"
    begun = reader.shell("lexci sweep sweep.yaml --run-dir DIR")
    begun.wait_for("sweeping in")
    begun.send_signal(signal.SIGINT)
    begun.expect(130)

    def runs():
        return [(row["status"], row["runs"]) for row in read_csv(folder / "results.csv")]

    reader.run("lexci sweep DIR --resume")
    assert runs() == [("finished", "1")]
    reader.run("lexci sweep DIR --resume", swap={"seeds=5": "seeds=2", "samples=8": "samples=1"})
    assert runs() == [("finished", "2")]
    assert "steps_to_goal" in reader.run("lexci sweep DIR --resume")
    assert "final_return" in reader.run("lexci sweep DIR --set")


def test_export(reader, finished_run):
    need_programs("cc")
    (reader.folder / "RUN").symlink_to(finished_run)
    assert "ONNX Runtime, on" in reader.run("lexci export RUN --format onnx")
    reader.save_python("import numpy", "example.py")
    found = reader.lab.run("python", "-c", "from example import action; print(action.item())")
    expected = lexci.load_policy(finished_run).act([1.0, 0.0, 0.5])
    assert float(found) == pytest.approx(expected.item(), abs=4e-5)

    reader.run("lexci export RUN --format table")
    assert len(read_csv(reader.folder / "map.csv")) == 16**3
    reader.run("lexci export RUN --format c")
    assert "passed" in reader.run("cc ")


def test_recordings(reader, finished_run):
    presumed.write_oven_logs(reader.folder / "monday.csv", reader.folder / "tuesday.mf4")
    (reader.folder / "RUN").symlink_to(finished_run)
    reader.save_yaml("reward_function", "map.yaml")
    reader.save_python("# reward.py", "reward.py")
    reader.run("lexci import")
    episodes = lexci.load_episodes(reader.folder / "data")
    assert [e.rewards.tolist() for e in episodes] == [[-9, -8, -7], [-5, -4, -3]] * 2
    assert [e.terminated for e in episodes] == [False, True] * 2
    reader.run("lexci export")
    assert len(read_csv(reader.folder / "steps.csv")) == sum(
        map(len, lexci.load_episodes(finished_run))
    )


def test_offline(reader, finished_run):
    (reader.folder / "data").symlink_to(finished_run)
    reader.save_yaml("schedule: offline", "offline.yaml")
    reader.run("lexci-master offline.yaml", "--set stop.updates=100")
    assert read_summary(reader.folder / "runs/offline")["recorded_steps"] == 400

    presumed.write_pendulum_bench(reader.lab)
    assert "3 episodes" in reader.run("lexci eval")
    summary = read_summary(train(reader, "lexci-master bench.yaml"))
    assert (summary["steps"], summary["recorded_steps"]) == (200, 400)


def test_evaluation(reader, finished_run):
    (reader.folder / "runs").mkdir()
    for name in ("POLICY", "DATASET", "runs/pendulum"):
        (reader.folder / name).symlink_to(finished_run)
    assert "Returns are over 20 steps" in reader.run("lexci ope", "--horizon 20 --cut")
    reader.save_python("import lexci", "example.py")
    assert re.search(r"\(\S+, \S+\)$", reader.lab.run("python", "example.py"))


def test_algorithms(reader, finished_run):
    reader.save_python("# networks.py", "networks.py")
    reader.save_yaml("./networks.py", "own_critic.yaml")
    assert "Ready to train" in reader.shell("lexci check own_critic.yaml").expect(0)

    shutil.copytree(finished_run, reader.folder / "runs/on-the-model")
    presumed.write_pendulum_bench(reader.lab)
    first = lexci.load_episodes(train(reader, "lexci-master bench.yaml"))[0]
    expected = [lexci.load_policy(finished_run).act(each) for each in first.observations[:-1]]
    np.testing.assert_allclose(first.actions, expected, atol=1e-5)


def test_from_lexci2(reader):
    pytest.importorskip("tflite_micro")
    from benchmarks.programs.legacy_minion import Link, Pendulum, serve

    def train_with_their_minion(add=""):
        short = f"{SHORT} --set legacy.listen=127.0.0.1:0 --set stop.steps=20 {add}"
        master = reader.start("lexci-master", short)
        master.wait_for("minions connect to")
        address = re.search(r"connect to (\S+)", master.output)[1]
        serve(Link(address, PATIENCE), Pendulum("ddpg", 0, episode_steps=20))
        master.expect(0)
        return newest_run(reader)

    reader.lab.config("old.yaml", **presumed.LEXCI2_CONFIG)
    reader.run("lexci convert")
    assert "Ready to train" in reader.run("lexci check")
    run = train_with_their_minion("--set legacy.csv_files=all")

    shutil.copytree(run / "lexci2", reader.folder / "lexci_results/2026-03-02_10-15-00.123456")
    reader.run("lexci import")
    assert read_summary(train_with_their_minion())["recorded_steps"] == 20

    presumed.write_constant_actor(reader.folder / "old-run/NN_h5/Cycle_50/policy_model.h5", 0.5)
    run = train_with_their_minion()
    np.testing.assert_allclose(lexci.load_episodes(run)[0].actions, np.tanh(0.5), atol=1e-6)

    (reader.folder / "RUN").symlink_to(run)
    reader.run("lexci export")
    assert bytes(json.loads((reader.folder / "policy.txt").read_text())[4:8]) == b"TFL3"


def test_protocol(reader, tmp_path_factory):
    """The page's build is only configured, since compiling the same sources again takes long."""
    minion, _ = cpp_minion.build(tmp_path_factory)
    for name in ("minion_stubs", "lexci", "proto"):
        (reader.folder / name).symlink_to(ROOT / name)
    assert "... minion\n" in reader.run("cmake", "--target help")
    (reader.folder / "build/minion").symlink_to(minion)
    address = free_address()
    master = reader.start("lexci-master", f"{SHORT} --listen {address}")
    assert "the run is finished" in reader.run("build/minion", f"--master {address}")
    master.expect(0)
    assert {episode.minion for episode in lexci.load_episodes(newest_run(reader))} == {"cpp"}


def test_api(reader):
    """And the formats page explains all that its run leaves."""
    any_port = {"overrides={": 'overrides={"link.listen": "127.0.0.1:0", '}
    for block in reader.page.in_language("python"):
        reader.save_python("", "example.py", any_port if "lexci.train(" in block.text else None)
    assert "training 200" in reader.lab.run("python", "example.py")
    assert lexci.load_policy(reader.folder / "mine.lexci").trunk[0].bias.size == 32

    run = reader.folder / "first"
    files = [path.name for path in run.iterdir() if not path.name.startswith(".")]
    columns = [*read_csv(run / "log.csv")[0], *read_csv(run / "validation.csv")[0]]
    for word in (*files, *columns, *read_summary(run)):
        assert re.search(rf"`{word}[`/]", PAGES["formats"].text), word
