"""Reads and writes a plant's signals as the variables of an OPC UA server."""

from asyncua import ua

from lexci.config.opcua import OpcUa
from lexci.core.errors import DataError
from lexci.targets.signals.opcua.browsing import Browser
from lexci.targets.signals.opcua.session import Session, attribute
from lexci.targets.signals.opcua.variable import Variable, look_up, status_of
from lexci.targets.signals.phases import Phases
from lexci.targets.signals.quantity import Quantity, Settings
from lexci.targets.signals.selection import listed


class OpcUaDriver:
    """A step is one Write and one Read, unless the server takes fewer nodes at once."""

    def __init__(self, section: OpcUa, phases: Phases) -> None:
        self._section, self._config = section, phases.config
        self._session = Session(section, phases.config.realtime.period or 0.0)
        try:
            self._variables = self._session.run(self._look_up())
        except BaseException:
            self.close()
            raise
        self._asked = {name: self._request(name) for name in phases.longest_age}

    def readable(self, name: str) -> Quantity:
        if not (variable := self._variable(name)).is_readable:
            raise DataError(f"{self._session.name} does not let this user read {self._shown(name)}")
        return variable.quantity

    def writable(self, name: str) -> Quantity:
        if not (variable := self._variable(name)).is_writable:
            problem = f"does not let this user write {self._shown(name)}"
            raise DataError(f"{self._session.name} {problem}")
        return variable.settable

    def read(self) -> Settings:
        answers = self._session.read(list(self._asked.values()))
        pairs = zip(self._asked, answers, strict=True)
        return {name: self._number(name, answer) for name, answer in pairs}

    def probe(self, key: str) -> float:
        return self._number(key, self._session.read([self._request(key)])[0])

    def write(self, values: Settings) -> None:
        results = self._session.write(
            [self._variables[name].setting(value) for name, value in values.items()],
            go_on=lambda so_far: all(map(_is_taken, so_far)) or self._is_safe(values),
        )
        if not all(map(_is_taken, results)):
            refused = ", ".join(
                f"{self._shown(name)}: {result.name}"
                for name, result in zip(values, results, strict=False)
                if not _is_taken(result)
            )
            raise DataError(f"{self._session.name} refuses to write {refused}")

    def close(self) -> None:
        self._session.close()

    async def _look_up(self) -> dict[str, Variable]:
        browser, variables = Browser(self._session), {}
        names: dict[tuple[ua.NodeId, int | None], str] = {}
        for name, stated in self._section.signals.items():
            try:
                variables[name] = found = await look_up(self._session, browser, name, stated)
                first = names.setdefault((found.node, found.index), name)
                if first != name and {first, name} <= set(self._section.sent):
                    raise DataError(f"lexci writes that node as {first} already")
            except DataError as error:
                where = f"{self._shown(name)} cannot be used on {self._session.name}"
                raise DataError(f"{where}: {error}") from None
        return variables

    def _is_safe(self, values: Settings) -> bool:
        """Safe values may be given by names, which only the server knows."""
        return Phases(self._config, self.readable, self.writable).is_safe(values)

    def _variable(self, name: str) -> Variable:
        return listed(name, self._variables, "target.opcua.signals")

    def _request(self, name: str) -> ua.ReadValueId:
        return attribute(self._variables[name].node, index=self._variables[name].index)

    def _number(self, name: str, answer: ua.DataValue) -> float:
        if (number := self._variables[name].number(answer)) is None:
            status = status_of(answer)
            problem = "no number" if status.startswith("Good") else f"the status {status}"
            raise DataError(f"{self._session.name} gives {self._shown(name)} {problem}")
        return number

    def _shown(self, name: str) -> str:
        return f"{name} ({self._section.signals[name].node})"


def _is_taken(result: ua.StatusCode) -> bool:
    """A value that the server has clamped is not the one that the episode records."""
    return result.is_good() and result.value != ua.StatusCodes.GoodClamped
