"""OPC UA against node-opcua. test_signal_faults.py has the faults that all protocols share."""

import asyncio.selector_events
import hashlib
import logging
import os
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from lexci import LexciError
from lexci.config.loader import load_config
from lexci.targets.opening import find_opener, find_target
from lexci.targets.signals.driver import open_checked
from lexci.targets.signals.opcua import login, session
from tests.processes import read_summary, wait_until
from tests.targets.node_opcua.plc import PASSWORD, Plc

pytestmark = pytest.mark.posix
LEVEL, PUMP = "ns=2;s=Level", "ns=2;s=Pump"


@pytest.fixture(scope="module")
def shared_plc(tmp_path_factory):
    with closing(Plc(tmp_path_factory.mktemp("plc"))) as plc:
        (plc.folder / "password").write_text(f"{PASSWORD}\r\n", "utf-8-sig")  # as Notepad saves it
        yield plc


@pytest.fixture
def plc(shared_plc, monkeypatch):
    monkeypatch.chdir(shared_plc.folder)
    shared_plc.reset()
    return shared_plc


def target_of(address, signals=(), safe=(), **keys):
    section = {
        "address": address,
        "signals": {"level": LEVEL, "pump": PUMP, **dict(signals)},
        "observations": ["level"],
        "actions": {"pump": [0, 99.9]},
        "safe": {"pump": 1, **dict(safe)},
        "reward": "builtins:len",
        "stale_seconds": 30,  # a loaded machine is no silent plant
    }
    return {"opcua": section | keys, "max_episode_steps": 10}


def config_of(*arguments, **keys):
    return load_config({"target": target_of(*arguments, **keys), "realtime": {"period": 0.01}})


def driver_of(plc, *arguments, **keys):
    plant = find_opener(config_of(plc.address, *arguments, **keys))
    return closing(open_checked(plant.phases, plant.open_driver)[0])


@pytest.fixture
def wire(monkeypatch):
    """All that this process sends through asyncio."""
    transport, sent = asyncio.selector_events._SelectorSocketTransport, bytearray()
    write = transport.write
    monkeypatch.setattr(transport, "write", lambda t, data: (sent.extend(data), write(t, data))[1])
    return sent


def test_nodes_are_found_by_id_and_by_path(plc):
    nodes = {
        "nsu=urn:plc;s=Level": 0.1,  # a Float, and outside its EURange
        "ns=2;i=77": 5,
        "/Objects/Rig/Fixed": 7,
        "Root/0:Objects/2:Rig/A&/B": 5,
        "Rig/2:Double": 0,
        "Server/ServiceLevel": 255,
    }
    signals = {f"s{index}": node for index, node in enumerate(nodes)}
    with driver_of(plc, signals, recorded=list(signals)) as driver:  # more than one request holds
        assert driver.read() == {"level": 0.1, **dict(zip(signals, nodes.values(), strict=True))}
    assert plc.written() == [] and plc.sessions() == []


def test_each_type_is_written_as_the_server_has_it(plc):
    values = {"SByte": -128, "Byte": 255, "Int16": -32768, "UInt16": 65535, "Int32": -(2**31)}
    values |= {"UInt32": 2**32 - 1, "Int64": -2, "UInt64": 2**40, "Double": 0.1, "Enable": True}
    values |= {"Word": 40000, "Any": -3, "Mode": 5}
    types = {"Enable": "Boolean", "Word": "UInt16", "Any": "Int16", "Mode": "Int32"}
    halves = {"Int64": [2**32 - 1, 2**32 - 2], "UInt64": [2**8, 0]}  # as JavaScript holds them
    with driver_of(plc, {name: f"ns=2;s={name}" for name in values}, values) as driver:
        driver.write({name: float(value) for name, value in values.items()})
        for name, value in values.items():
            assert plc.value(name) == [types.get(name, name), halves.get(name, value)]
            assert driver.probe(name) == value


def test_a_target_has_the_servers_units_limits_and_names_of_values(plc):
    signals = {"mode": "Rig/Mode", "zone": {"node": "Rig/Zones", "index": 1, "unit": "K"}}
    signals["other"] = {"node": "Rig/Zones", "index": 2}
    keys = {"running": {"mode": "Run"}, "ready": {"level": 0.1}, "observations": ["level", "zone"]}
    config = config_of(plc.address, signals, {"mode": False, "other": 9}, **keys)  # YAML's Off
    with find_target(config)() as target:
        assert target.reset()[0].tolist() == [0.1, 21]
        assert plc.value("Mode")[1] == 5
        target.step(np.array([99.9]))  # whose nearest Float is above the EURange
        assert 99.8999 < plc.value("Pump")[1] <= 99.9 and plc.value("Mode")[1] == 2
        units = {name: q.unit for name, q in target.selection.read.items()}
        target.safe_state()
    assert units == {"pump": "%", "level": "m", "zone": "K"}
    assert [plc.value(name)[1] for name in ("Pump", "Mode", "Zones")] == [1, 5, [20, 21, 9]]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"signals": {"x": "ns=2;s=Levle"}}, r"x \(ns=2;s=Levle\) .*BadNodeIdUnknown"),
        ({"signals": {"x": "Rig/Levle"}}, "Rig has no Levle; did you mean Level"),
        ({"signals": {"x": "Rig/Double"}}, "several Double; write 2:Double or 1:Double"),
        ({"signals": {"x": "nsu=urn:plx;i=1"}}, "no namespace urn:plx; did you mean urn:plc"),
        ({"signals": {"x": "Rig"}}, "it is no variable"),
        ({"signals": {"x": "Rig/Text"}}, "its type is String"),
        ({"signals": {"x": "Rig/Zones"}}, "it is an array; choose an element"),
        ({"signals": {"x": {"node": "Rig/Zones", "index": 3}}}, "element 3, .*BadIndexRange"),
        ({"signals": {"x": "Rig/Fixed"}, "safe": {"x": 0}}, "safe.x .* not let this user write"),
        ({"signals": {"x": "Rig/Pump"}, "safe": {"x": 0}}, "writes that node as pump already"),
        ({"signals": {"x": "Rig/Byte"}, "safe": {"x": 256}}, "x takes 0 to 255, not 256"),
        ({"signals": {"x": "Rig/Mode"}, "safe": {"x": "Rum"}}, "did you mean Run"),
        ({"actions": {"pump": [0, 100]}}, "pump takes 0 to 99.9, not 100"),
    ],
)
def test_a_config_that_does_not_fit_the_server_is_refused_before_any_write(plc, keys, problem):
    with pytest.raises(LexciError, match=problem):
        find_target(config_of(plc.address, **keys))()
    assert plc.written() == [] and plc.sessions() == []


@pytest.mark.parametrize("status", ["BadSensorFailure", "UncertainLastUsableValue"])
def test_a_value_that_is_not_good_is_a_fault(plc, status):
    with driver_of(plc) as driver:
        plc.status("Level", "GoodLocalOverride")
        assert driver.read() == {"level": 0.1}
        plc.status("Level", status)
        with pytest.raises(LexciError, match=f"gives level .{LEVEL}. the status {status}"):
            driver.read()


@pytest.mark.parametrize("status", ["BadOutOfService", "GoodClamped"])
def test_after_a_refusal_only_the_safe_state_goes_on_to_the_next_request(plc, status):
    names = ["Byte", "Int16", "Int32", "Enable"]  # the server takes four nodes at once
    safe = dict.fromkeys(names, 0)
    with driver_of(plc, {name: f"Rig/{name}" for name in names}, safe) as driver:
        plc.status("Pump", status)
        for pump, goes_on in ((50, False), (1, True)):
            with pytest.raises(LexciError, match=f"refuses to write pump .{PUMP}.: {status}$"):
                driver.write({"pump": pump, **safe})
            assert ("Enable" in plc.written()) == goes_on


TRUSTING = {"server_certificate": "server.der"}
SECURE = {"certificate": "client.pem", "key": "client.key", **TRUSTING}
LOGIN = {"user": "tester", "password_file": "password"}
BY_CERTIFICATE = {"user_certificate": "user.der", "user_key": "user.key"}


@pytest.mark.parametrize(
    ("keys", "mode", "token"),
    [
        ({**LOGIN, **TRUSTING}, "None", "UserName"),
        ({**LOGIN, "trust_network": True}, "None", "UserName"),
        ({**LOGIN, **SECURE, "mode": "sign"}, "Sign", "UserName"),
        ({**SECURE, **BY_CERTIFICATE}, "SignAndEncrypt", "X509"),
        (SECURE, "SignAndEncrypt", "Anonymous"),
    ],
)
def test_logins_and_secure_channels(plc, wire, caplog, keys, mode, token):
    caplog.set_level(logging.DEBUG)
    with driver_of(plc, **keys) as driver:
        assert driver.read() == {"level": 0.1}
        policy = "None" if mode == "None" else "Aes256_Sha256_RsaPss"
        assert plc.sessions() == [
            {"mode": mode, "policy": policy, "token": f"{token}IdentityToken"}
        ]
    assert PASSWORD.encode() not in wire and (b"Level" in wire) == (mode != "SignAndEncrypt")
    assert "Request" not in caplog.text


@pytest.mark.parametrize(("rank", "policy"), [(1, "Aes128_Sha256_RsaOaep"), (2, "Basic256Sha256")])
def test_the_policies_of_older_servers(plc, monkeypatch, rank, policy):
    monkeypatch.setattr(login, "_POLICIES", login._POLICIES[rank:])
    with driver_of(plc, **SECURE, **LOGIN) as driver:
        assert driver.read() == {"level": 0.1} and plc.sessions()[0]["policy"] == policy


def test_a_server_is_known_by_the_fingerprint_that_the_error_shows(plc, wire):
    fingerprint = hashlib.sha256(Path("server.der").read_bytes()).hexdigest()
    for keys, problem in (
        ({}, "is not known"),
        ({"server_certificate": "stranger.pem", "trust_network": True}, "has another certificate"),
    ):
        with pytest.raises(LexciError, match=f"{problem}.*CN=server.*fingerprint: {fingerprint}"):
            driver_of(plc, **LOGIN, **keys)
    assert b"tester" not in wire
    with driver_of(plc, **LOGIN, server_fingerprint=fingerprint.upper()):
        assert b"tester" in wire


def test_a_password_goes_unencrypted_only_if_the_network_is_trusted(plc, wire):
    plc.only_plain_passwords()
    for keys in (TRUSTING, {**SECURE, "mode": "sign"}):
        with pytest.raises(LexciError, match="asks for the password unencrypted"):
            driver_of(plc, **LOGIN, **keys)
    with pytest.raises(LexciError, match="does not take anonymous clients, only user"):
        driver_of(plc)
    with driver_of(plc, **LOGIN, **SECURE):
        assert PASSWORD.encode() not in wire
    with driver_of(plc, **LOGIN, trust_network=True):
        assert PASSWORD.encode() in wire


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({**TRUSTING, **LOGIN, "user": "nobody"}, "answers Bad.*check the user"),
        (
            {**SECURE, "certificate": "stranger.pem", "key": "stranger.key"},
            "that the server trusts",
        ),
        ({**SECURE, "key": "user.key"}, "key must be the RSA key of certificate"),
        ({**SECURE, "key": "password"}, "key holds no private key"),
        ({**LOGIN, "password_file": "gehe1m"}, "password_file cannot be read: No such file"),
        ({"user": "tester", "password_variable": "GEHE1M"}, "password_variable names is not set"),
        ({"user": "tester", "password": PASSWORD}, "password would be stored"),
        ({"user": "tester", "password_variable": PASSWORD}, "name of an environment variable"),
        ({"user": "tester"}, "user needs one of password_file and password_variable"),
        ({"certificate": "client.pem"}, "certificate needs key"),
    ],
)
def test_a_login_that_fails_says_why_and_shows_no_secret(plc, keys, problem):
    with pytest.raises(LexciError, match=problem) as error:
        driver_of(plc, **keys)
    assert "gehe1m" not in str(error.value).lower()


def test_an_address_is_checked_and_holds_no_password():
    assert config_of("opc.tcp://localhost/a").target.address == "opc.tcp://localhost:4840/a"
    for address in ("opc.tcp://me:gehe1m@localhost:1", "me:gehe1m@localhost", "localhost:4840"):
        with pytest.raises(LexciError, match=r"target\.opcua\.address must") as error:
            config_of(address)
        assert "gehe1m" not in str(error.value)
    with pytest.raises(LexciError, match="must be an id like"):
        config_of("opc.tcp://localhost", {"x": "ns=2;Level"})


def test_a_channel_gets_new_keys_while_it_is_used(plc, wire, monkeypatch):
    monkeypatch.setattr(session, "CHANNEL_SECONDS", 600)
    with driver_of(plc, **SECURE) as driver:
        opened, now = wire.count(b"OPNF"), time.monotonic
        for renewals in (1, 2):
            clock = type("Clock", (), {"monotonic": lambda later=301 * renewals: now() + later})
            monkeypatch.setattr(session, "time", clock)
            wait_until(lambda n=renewals: driver.read() and wire.count(b"OPNF") == opened + n)
        assert [driver.read() for _ in range(5)] == [{"level": 0.1}] * 5


def test_nothing_that_a_run_writes_or_prints_holds_a_secret(plc, lab):
    """A failed login is among the commands."""
    keys = {key: str(plc.folder / name) for key, name in SECURE.items()}
    keys |= {"user": "tester", "password_variable": "PLC_PASSWORD", "reward": None}
    config = lab.config(
        target=target_of(plc.address, **keys),
        task={"track": {"level": {"reference": 1, "tolerance": 1}}},
        algorithm={"name": "ddpg"},
        realtime={"period": 0.01, "max_overruns": 100},
        validation=None,
        stop={"steps": 20},
    )
    right, wrong = ({"PLC_PASSWORD": PASSWORD + more} for more in ("", "x"))
    outputs = [lab.run("lexci-master", config, "--arm", "--listen", "127.0.0.1:0", env=right)]
    (run,) = lab.folder.glob("runs/*")
    assert read_summary(run)["steps"] == 20 and "Pump" in plc.written()
    outputs.append(lab.run("lexci", "report", run))
    outputs.append(lab.run("lexci", "check", config, "--read-only", env=wrong, status=2))
    assert "check the user" in outputs[-1]
    folders = lab.folder, Path(os.environ["XDG_STATE_HOME"])
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert {"config.yaml", "report.html", "log.episodes"} <= {path.name for path in files}
    secrets = [b"gehe1m", *(plc.folder / "client.key").read_bytes().splitlines()[1:-2]]
    for content in (*map(Path.read_bytes, files), *map(str.encode, outputs)):
        assert not any(secret in content for secret in secrets)
