"""Nobody is let in: TLS, tokens and join files, through the real commands."""

import datetime
import json
import secrets
import shutil
import stat
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from grpc_health.v1 import health_pb2, health_pb2_grpc

import lexci
from lexci.app.listening import Listener
from lexci.config.loader import load_config
from lexci.master.serving.credentials import run_credentials, with_own_certificate
from lexci.storage.join_file import read_join_file
from lexci.wire.transport import open_channel
from tests.processes import free_address, read_summary

PEM = serialization.Encoding.PEM
SHORT = {
    "target": {"gymnasium": "Pendulum-v1", "max_episode_steps": 20},
    "training": {"steps_per_cycle": 20, "updates_per_step": 0},
    "validation": None,
    "stop": {"steps": 40},
}


def start_master(lab, *arguments, **options):
    master = lab.start("lexci-master", "experiment.yaml", "--run-dir", "run", *arguments, **options)
    master.wait_for("listening on")
    return master


def altered(source, path, **changes):
    path.write_text(json.dumps(json.loads(source.read_text()) | changes))
    return path


def test_only_the_join_file_gets_in_and_it_still_does_after_a_resume(lab):
    address, run = free_address(), lab.folder / "run"
    lab.config(**SHORT, link={"secure": True, "listen": address}, fleet={"minions": 0})
    master = start_master(lab)
    join = shutil.copy(run / "join.json", lab.folder / "at-the-bench.json")
    stranger = run_credentials(lab.folder / "another-run")

    wrong_token = altered(join, lab.folder / "token.json", token=stranger.minion_token)
    wrong_trust = altered(join, lab.folder / "trust.json", certificate=stranger.certificate)
    attempts = {
        "requires TLS and a token": ("lexci-minion", "--master", address),
        "token is missing or wrong; use join.json": ("lexci-minion", "--join", wrong_token),
        "token is missing or wrong; use operator.json": ("lexci", "status", "--join", wrong_token),
        "use --join with operator.json": ("lexci", "status", "--master", address),
        "TLS failed": ("lexci-minion", "experiment.yaml", "--join", wrong_trust),
        "a minion's token cannot": ("lexci", "stop", "--join", join),
        "a minion's token cannot do": ("lexci", "pause", "--join", join),
    }
    outputs = [lab.run(*command, status=2) for command in attempts.values()]
    for words, output in zip(attempts, outputs, strict=True):
        assert words in output
    outputs.append(lab.run("lexci", "status", "run", "--json"))
    status = json.loads(outputs[-1])
    assert (status["status"], status["minions"]) == ("running", [])

    endpoint = read_join_file(join)
    with open_channel(endpoint, address) as channel:  # with no token
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == health_pb2.HealthCheckResponse.SERVING

    master.kill()
    master.wait()
    resumed = start_master(lab, "--resume")
    outputs.append(lab.run("lexci-minion", "--join", join))
    outputs += [master.output, resumed.expect(0)]
    assert read_summary(run)["steps"] == 40

    kept = json.loads((run / "secrets.json").read_text())
    hidden = [kept["minion_token"], kept["operator_token"], kept["key"].splitlines()[1]]
    holders = {
        path.name: stat.S_IMODE(path.stat().st_mode)
        for path in run.rglob("*")
        if path.is_file() and any(secret.encode() in path.read_bytes() for secret in hidden)
    }
    assert holders == {"join.json": 0o600, "operator.json": 0o600, "secrets.json": 0o600}
    assert not any(secret in output for secret in hidden for output in outputs)
    assert kept["operator_token"] not in join.read_text()


def test_a_join_file_for_tls_at_a_master_without_it_says_so(lab):
    address = free_address()
    lab.config(**SHORT, link={"listen": address}, fleet={"minions": 0})
    start_master(lab)
    stranger = run_credentials(lab.folder / "another-run")
    trust = {"certificate": stranger.certificate, "server_name": stranger.server_name}
    join = altered(lab.folder / "run/join.json", lab.folder / "old.json", **trust)
    assert "TLS failed" in lab.run("lexci-minion", "--join", join, status=2)


def test_the_masters_own_certificate_suits_any_clock(tmp_path):
    certificate = x509.load_pem_x509_certificate(run_credentials(tmp_path).certificate.encode())
    assert certificate.not_valid_before_utc.timestamp() < 0  # a clock that was never set
    assert certificate.not_valid_after_utc.year > 2200


def issue(name, issuer=None, days=(-1, 30)):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(
        issuer[1].subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        *(now + datetime.timedelta(day) for day in days),
    ).add_extension(x509.BasicConstraints(ca=issuer is None, path_length=None), critical=True)
    if issuer:
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
    return key, builder.sign(issuer[0] if issuer else key, hashes.SHA256())


def own_link(folder, key, *chain):
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "key.pem").write_bytes(key.private_bytes(PEM, *plain))
    (folder / "chain.pem").write_bytes(b"".join(c.public_bytes(PEM) for c in chain))
    files = {"certificate": str(folder / "chain.pem"), "key": str(folder / "key.pem")}
    return {**files, "listen": "127.0.0.1:0"}


@pytest.mark.parametrize("with_root", [True, False])
def test_a_certificate_from_the_labs_own_authority_works(lab, with_root):
    root = issue("Lab CA")
    key, leaf = issue("*.lab.example", root)
    lab.config(**SHORT, link=own_link(lab.folder, key, leaf, *([root[1]] if with_root else [])))
    start_master(lab).expect(0)
    assert read_summary(lab.folder / "run")["steps"] == 40
    join = read_join_file(lab.folder / "run/join.json")
    assert x509.load_pem_x509_certificate(join.certificate.encode()) == leaf


def test_a_wrong_key_or_an_expired_certificate_is_named(tmp_path):
    root = issue("Lab CA")
    for words, (key, leaf) in {
        "link.key does not belong": (root[0], issue("a.example", root)[1]),
        "link.certificate has expired": issue("a.example", root, days=(-9, -2)),
    }.items():
        config = load_config({**SHORT, "link": own_link(tmp_path, key, leaf)})
        with pytest.raises(lexci.LexciError, match=words):
            with_own_certificate(run_credentials(tmp_path), config)


def test_insecure_does_not_quietly_override_a_config_that_asks_for_tls(tmp_path):
    config = load_config({**SHORT, "link": {"secure": True, "listen": "127.0.0.1:0"}})
    with pytest.raises(lexci.LexciError, match="--insecure"):
        Listener(config, tmp_path, insecure=True)


@pytest.fixture
def hosts():
    """A master's and a bench's network namespace, joined by a cable and by nothing else."""
    master, bench = (f"lexci-{secrets.token_hex(4)}" for _ in range(2))

    def ip(line):
        return subprocess.run(["ip", *line.split()], capture_output=True).returncode

    if not shutil.which("ip") or ip(f"netns add {master}"):
        pytest.skip("making network namespaces needs root and iproute2")
    try:
        for line in (
            f"netns add {bench}",
            f"-n {master} link add cable type veth peer name cable netns {bench}",
            # The first address is one that the bench has no route to.
            f"-n {master} address add 198.51.100.1/24 dev cable",
            f"-n {master} address add 192.0.2.1/24 dev cable",
            f"-n {master} address add 192.0.2.3/24 dev cable",
            f"-n {bench} address add 192.0.2.2/24 dev cable",
            *(f"-n {host} link set {d} up" for host in (master, bench) for d in ("lo", "cable")),
        ):
            assert ip(line) == 0, line
        yield [("ip", "netns", "exec", host) for host in (master, bench)]
    finally:
        for host in (master, bench):
            ip(f"netns delete {host}")


def test_off_loopback_tls_is_required_and_works_by_any_address(lab, hosts):
    at_master, at_bench = hosts
    lab.config(**{**SHORT, "stop": {"steps": None}}, fleet={"minions": 0})
    master = start_master(lab, "--listen", "0.0.0.0:5000", prefix=at_master)
    plain = lab.run("lexci-minion", "--master", "192.0.2.1:5000", prefix=at_bench, status=2)
    assert "requires TLS" in plain
    join = ("lexci-minion", "--join", "run/join.json")
    first = lab.start(*join, prefix=at_bench)
    second = lab.start(*join, "--master", "192.0.2.3:5000", prefix=at_bench)
    first.wait_for("joined the master at 192.0.2.1:5000")
    second.wait_for("joined the master at 192.0.2.3:5000")
    lab.run("lexci", "stop", "--join", "run/operator.json", prefix=at_bench)
    for process in (master, first, second):
        process.expect(0)


def test_insecure_lets_a_plain_minion_in_with_a_warning(lab, hosts):
    at_master, at_bench = hosts
    lab.config(**SHORT, fleet={"minions": 0})
    master = start_master(lab, "--listen", "0.0.0.0:5000", "--insecure", prefix=at_master)
    lab.run("lexci-minion", "--master", "192.0.2.1:5000", prefix=at_bench)
    assert "anyone who reaches" in master.expect(0)
