"""Sees where a command and all its descendants connect."""

import ipaddress
import re

from tests.programs import need_programs


def traced_into(log):
    """The prefix of such a command."""
    need_programs("strace")
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
    return ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", calls, "-o", log]


def assert_only_loopback(log):
    text = log.read_text()
    pattern = r'(\w+)\(.*?sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"'
    found = {(call, int(port), host) for call, port, host in re.findall(pattern, text)}
    assert len({port for call, port, _ in found if call == "connect"}) > 3  # the master's and Ray's
    for call, port, host in found:
        address = ipaddress.ip_address(host.removeprefix("::ffff:"))
        finds_a_free_port = call == "bind" and not port
        assert (address.is_loopback and port != 53) or finds_a_free_port, (call, host, port)
