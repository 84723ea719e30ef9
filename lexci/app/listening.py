"""Opens the master's port, with the protection that its address calls for."""

import logging
from dataclasses import replace
from pathlib import Path

from lexci.config.schema import Config
from lexci.core.address import DEFAULT_ADDRESS, Address
from lexci.core.errors import why_unbound
from lexci.master.serving import credentials
from lexci.master.serving.server import Server
from lexci.storage.join_file import JOIN_FILE, OPERATOR_FILE, write_join_file
from lexci.wire.transport import Endpoint

log = logging.getLogger(__name__)


class Listener:
    """Making one takes the port and writes nothing."""

    def __init__(self, config: Config, folder: Path, insecure: bool) -> None:
        link = config.link
        address = Address.parse(link.listen or DEFAULT_ADDRESS)
        if link.listen is None and not config.takes_minions:
            address = Address(address.host, 0)  # only for lexci status and its like
        asked = link.secure or link.certificate is not None
        if insecure and asked and not config.legacy.exposed:
            raise config.error("link", "asks for TLS, and --insecure for none; drop one of them")
        self._folder = folder
        self._own = self._used = None
        exposed = config.fleet.backend == "ray" or not address.is_loopback
        if asked or (exposed and not insecure):
            self._own = credentials.run_credentials(folder)
            self._used = credentials.with_own_certificate(self._own, config)
        try:
            self.server = Server(address, self._used)
        except OSError as error:
            if link.listen is not None or not config.fleet.minions:
                problem = why_unbound(error)
                raise config.error(
                    "link.listen", f"cannot be {address}: {problem}; choose another with --listen"
                ) from None
            self.server = Server(Address(address.host, 0), self._used)
        if not self.secure and not address.is_loopback:
            log.warning(
                "--insecure: anyone who reaches %s can read, feed and stop this run", address
            )

    @property
    def secure(self) -> bool:
        return self._used is not None

    def write_files(self) -> None:
        minions = operator = Endpoint(tuple(self.server.addresses()))
        if self._own is not None and (used := self._used) is not None:
            credentials.save_credentials(self._folder, self._own)
            minions = Endpoint(
                minions.addresses, used.minion_token, used.certificate, used.server_name
            )
            operator = replace(minions, token=used.operator_token)
        local_first = dict.fromkeys((self.server.local_address(), *operator.addresses))
        write_join_file(self._folder / JOIN_FILE, minions)
        write_join_file(
            self._folder / OPERATOR_FILE, replace(operator, addresses=tuple(local_first))
        )
