"""Starts and steers server.js, an OPC UA server that shares no code with lexci's client."""

import json
import os
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.processes import ROOT, free_address
from tests.programs import skip_without

MODULES = ROOT / "build/node-opcua/node_modules"  # where .ci/run installs them
PASSWORD = "gehe1m-Paßwort;7"


class Plc:
    """Any method that it lacks is a command of server.js."""

    def __init__(self, folder):
        skip_without([] if shutil.which("node") and MODULES.is_dir() else ["node-opcua"])
        self.folder, place = folder, free_address()
        self.address = f"opc.tcp://{place}/plc"
        for name in ("server", "client", "user", "stranger"):
            write_certificate(folder, name)
        self._process = subprocess.Popen(
            ["node", Path(__file__).with_name("server.js"), folder, place.split(":")[1], PASSWORD],
            env={**os.environ, "NODE_PATH": str(MODULES), "XDG_CONFIG_HOME": str(folder)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __getattr__(self, command):
        def ask(*parameters):
            print(json.dumps([command, *parameters]), file=self._process.stdin, flush=True)
            answer = next(line for line in self._process.stdout if line.startswith("answer "))
            return json.loads(answer.removeprefix("answer "))

        return ask

    def close(self):
        self._process.kill()
        self._process.communicate()


def write_certificate(folder, name):
    """NAME.key, and the certificate as NAME.pem and NAME.der."""
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    names = [x509.UniformResourceIdentifier(f"urn:{name}"), x509.DNSName("localhost")]
    uses = x509.KeyUsage(True, True, True, True, False, True, False, False, False)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(1))
        .not_valid_after(now + timedelta(99))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(uses, critical=True)
        .sign(key, hashes.SHA256())
    )
    (folder / f"{name}.pem").write_bytes(certificate.public_bytes(Encoding.PEM))
    (folder / f"{name}.der").write_bytes(certificate.public_bytes(Encoding.DER))
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (folder / f"{name}.key").write_bytes(private)
