"""What to type when a library is missing."""

import re
from importlib.util import find_spec

from lexci.core.shell import command_line

FULL_INSTALL = "run pip install . in lexci's folder"


def how_to_install(extra: str) -> str:
    """On the light install, without the gigabytes that lexci's own dependencies would bring."""
    if find_spec("torch") is None:
        from importlib import metadata  # only here, since every command loads this module

        marker = re.compile(rf"; extra == .{extra}.$")
        wanted = [marker.sub("", r) for r in metadata.requires("lexci") or () if marker.search(r)]
        if wanted:
            return "run pip install " + " ".join(f'"{requirement}"' for requirement in wanted)
    return f"run {command_line(['pip', 'install', f'.[{extra}]'])} in lexci's folder"
