"""Finds nodes by their ids and browse paths, and what stands around them."""

import re
from typing import Any

from asyncua import ua

from lexci.config.opcua import NODE_ID
from lexci.core.errors import DataError
from lexci.core.text import printable, suggestion
from lexci.targets.signals.opcua.session import Session, attribute, value_of

_Ids = ua.ObjectIds


class Browser:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._children: dict[ua.NodeId, list[ua.ReferenceDescription]] = {}

    async def find(self, text: str) -> ua.NodeId:
        if not (match := NODE_ID.fullmatch(text)):
            return await self._follow(text)
        index = int(match["index"] or 0)
        if uri := match["uri"]:  # whose index may change when the PLC is loaded again
            known = await self._session.client.get_namespace_array()
            if uri not in known:
                raise DataError(f"there is no namespace {uri}; {printable(suggestion(uri, known))}")
            index = known.index(uri)
        return ua.NodeId.from_string(f"ns={index};{match['identifier']}")

    async def properties(self, node: ua.NodeId, *names: str) -> dict[str, Any]:
        """Those of these standard properties that the node has."""
        found = {
            child.BrowseName.Name: attribute(_local(child.NodeId))
            for child in await self._below(node)
            if child.BrowseName.Name in names
        }
        values = map(value_of, await self._session.fetch(list(found.values())))
        return {name: value for name, value in zip(found, values, strict=True) if value}

    async def supertype(self, node: ua.NodeId) -> ua.NodeId | None:
        found = await self._session.client.get_node(node).get_references(
            _Ids.HasSubtype, ua.BrowseDirection.Inverse
        )
        return _local(found[0].NodeId) if found else None

    async def _follow(self, path: str) -> ua.NodeId:
        """A name may have its namespace's index in front, as in 2:Tank. `&` escapes a character."""
        steps, node = re.findall(r"(?:&.|[^/])+", path), ua.NodeId(ua.Int32(_Ids.ObjectsFolder))
        for top in ("Root", "Objects"):
            steps = steps[1:] if steps[:1] in ([top], [f"0:{top}"]) else steps
        parent = "Objects"
        for step in (re.sub(r"&([/.<>:#!&])", r"\1", step) for step in steps):
            children = await self._below(node)
            names = [child.BrowseName for child in children]
            found = {
                _local(child.NodeId): name.to_string()
                for child, name in zip(children, names, strict=True)
                if step in (name.Name, name.to_string())
            }
            if not found:
                advice = printable(suggestion(step, (name.Name or "" for name in names)))
                raise DataError(f"{parent} has no {step}; {advice}")
            if len(found) > 1:
                which = " or ".join(dict.fromkeys(found.values()))
                raise DataError(f"{parent} has several {step}; write {which}, or the node's id")
            (node,), parent = found, step
        return node

    async def _below(self, node: ua.NodeId) -> list[ua.ReferenceDescription]:
        if node not in self._children:
            self._children[node] = await self._session.client.get_node(node).get_references(
                _Ids.HierarchicalReferences, ua.BrowseDirection.Forward
            )
        return self._children[node]


def _local(node: ua.NodeId) -> ua.NodeId:
    """A reference has an expanded id, and a request needs a plain one."""
    return ua.NodeId(node.Identifier, node.NamespaceIndex, node.NodeIdType)
