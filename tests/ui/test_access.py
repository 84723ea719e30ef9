"""Who gets an answer from lexci ui, and what bad requests get."""

import http.client
import json
import shutil
import ssl
from urllib.parse import urlsplit

import pytest

from lexci.core.address import Address
from lexci.core.errors import UsageError
from lexci.master.serving.credentials import run_credentials
from lexci.ui.access import Access
from tests.processes import ROOT, Lab
from tests.ui.visitor import serve

PATHS = ("", "now", "scope", "learning", "rounds", "episodes", "episode", "formats", "other")
PATHS += ("download/lexci", "download/report")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Over TLS. It gives the lab, the process, and a function that sends a request."""
    with Lab(tmp_path_factory.mktemp("served")) as lab:
        run = shutil.copytree(ROOT / "tests/fixtures/stored/v1/run", lab.folder / "run")
        own = run_credentials(lab.folder)
        (lab.folder / "cert.pem").write_text(own.certificate)
        (lab.folder / "key.pem").write_text(own.key)
        ui, url = serve(lab, run, "--certificate", "cert.pem", "--key", "key.pem")
        url, trust = urlsplit(url), ssl.create_default_context(cadata=own.certificate)
        trust.check_hostname = False
        assert (url.scheme, url.hostname) == ("https", "127.0.0.1")

        def send(path, query=url.query, body=None, **headers):
            connection = http.client.HTTPSConnection(url.netloc, context=trust)
            connection.request("POST" if body else "GET", f"/{path}?{query}", body, headers)
            with connection.getresponse() as response:
                return response.status, response.read().decode(errors="replace"), response.headers

        send.url = url
        yield lab, ui, send


def test_everything_needs_the_token(served):
    _, ui, send = served
    for query in ("", "token=", "token=%ff", f"{send.url.query}x", send.url.query[:-1]):
        assert {send(path, query)[0] for path in PATHS} == {403}
        assert {send(act, query, '{"verb": "stop"}')[0] for act in ("command", "set_aside")} == {
            403
        }
    status, text, headers = send("")
    assert status == 200 and "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert send.url.query.partition("=")[2] not in text
    assert len(ui.output.splitlines()) == 1


def test_a_foreign_host_or_origin_is_refused_in_spite_of_the_token(served):
    *_, send = served
    for host in ("elsewhere.example", f"localhost.example:{send.url.port}", "192.0.2.1"):
        assert (
            send("now", Host=host)[0] == send("now", Host=host, Origin=f"https://{host}")[0] == 403
        )
    for origin in ("https://elsewhere.example", "null", "https://127.0.0.1:1", ""):
        assert send("command", body='{"verb": "stop"}', Origin=origin)[0] == 403
    assert send("now", Origin=f"https://{send.url.netloc}")[0] == 200
    assert send("now", Host="localhost:8000", Origin="https://localhost:8000")[0] == 200  # a tunnel
    assert send("now", Host="lexci-master")[0] == 200  # the certificate's name


def test_bad_requests_are_named_and_change_nothing(served):
    lab, ui, send = served
    log = lab.folder / "run/episodes/log.episodes"
    before, token = log.read_bytes(), send.url.query
    rows = json.loads(send("episodes", f"{token}&kind=validation")[1])["rows"]
    for path, body, status, words in (
        ("command", {"verb": "arm"}, 400, "'pause', 'resume' or 'stop'"),
        ("command", {"verb": "stop", "minion": ""}, 400, "minion"),
        ("command", {"verb": "pause"}, 503, "no master is running"),
        ("set_aside", {"ids": [], "reason": "why"}, 400, "ids"),
        ("set_aside", {"ids": ["other"], "reason": "why"}, 409, "no such episode"),
        ("set_aside", {"ids": [rows[0]["id"]], "reason": "why"}, 409, "validation"),
    ):
        answer = send(path, body=json.dumps(body))
        assert answer[0] == status and words in answer[1]
        assert answer[2]["Content-Type"].startswith("text/plain")
    assert send("command", body="{")[0] == send("episodes", f"{token}&page=-1")[0] == 400
    assert send("command", f"{token}&verb=stop")[0] == 405
    assert send("download/..%2Fsecrets.json")[0] == send("operator.json")[0] == 404
    assert log.read_bytes() == before and len(ui.output.splitlines()) == 1


def test_a_taken_port_is_named(served):
    lab, _, send = served
    assert "choose another" in lab.run("lexci", "ui", "run", "--listen", send.url.netloc, status=2)


def test_beyond_loopback_it_needs_tls_or_the_flag(served):
    """Nothing listens here."""
    certificate, key = (served[0].folder / name for name in ("cert.pem", "key.pem"))
    for host in ("0.0.0.0", "::", "192.0.2.1", "bench.example"):
        with pytest.raises(UsageError, match="needs TLS"):
            Access(Address(host, 1), None, None, insecure=False)
    exposed = Address("192.0.2.1", 1)
    assert Access(exposed, None, None, insecure=True).url(1).startswith("http://192.0.2.1:1/")
    everywhere = Access(Address("0.0.0.0", 1), certificate, key, insecure=False)
    assert everywhere.url(1).startswith("https://lexci-master:1/?token=")
    for files in ((certificate, None), (key, key), (None, key)):
        with pytest.raises(UsageError, match="certificate"):
            Access(exposed, *files, insecure=False)
