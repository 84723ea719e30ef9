"""Wires a minion to its master, and to what may stop it."""

from dataclasses import replace
from pathlib import Path

from lexci.config.schema import Config
from lexci.core.address import DEFAULT_ADDRESS, Address
from lexci.core.stop_signals import on_stop_signals
from lexci.fleet.child import at_end_of_stdin
from lexci.minion.service import Service
from lexci.storage.join_file import read_join_file
from lexci.wire.transport import Endpoint


def choose_endpoint(config: Config | None, address: str | None, join: Path | None) -> Endpoint:
    """With both, the address replaces those in the join file."""
    endpoint = Endpoint((DEFAULT_ADDRESS,)) if join is None else read_join_file(join)
    if address is None and join is None and config is not None and config.link.listen:
        listen = Address.parse(config.link.listen)
        address = str(Address("127.0.0.1", listen.port) if listen.is_wildcard else listen)
    return endpoint if address is None else replace(endpoint, addresses=(address,))


def serve(service: Service, endpoint: Endpoint, spool: Path | None, stop_with_stdin: bool) -> None:
    if stop_with_stdin:
        at_end_of_stdin(service.stop)
    with on_stop_signals(service.stop):
        service.run(endpoint, spool, local=stop_with_stdin)
