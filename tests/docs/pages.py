"""Finds the blocks, commands and code spans in the manual's pages."""

import re
import textwrap
from dataclasses import dataclass

from tests.processes import ROOT

_FENCED = re.compile(r"^( *)```(.*)\n((?s:.*?))^\1```$", re.MULTILINE)

# Commands that no test types, by how they begin.
NOT_RUN = {
    "pip install ": "it would change this environment; tests/system/test_packaging.py makes others",
    "sudo apt install ": "it would change this machine; .ci/run installs the packages",
    ". .venv/bin/activate": "each command has this environment on its PATH already",
    "make test": "it runs these tests",
    "ray start ": "it needs several machines",
}


@dataclass(frozen=True)
class Block:
    """A fenced block, or one command of a shell block."""

    language: str
    line: int  # of the page, where the text begins
    text: str


class Page:
    def __init__(self, path):
        self.path, self.name, self.text = path, path.stem, path.read_text("utf-8")
        self.blocks = [
            Block(found[2], self.text.count("\n", 0, found.start(3)) + 1, textwrap.dedent(found[3]))
            for found in _FENCED.finditer(self.text)
        ]
        self.prose = _FENCED.sub("", self.text)
        self.spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", self.prose)]

    def in_language(self, language):
        return [block for block in self.blocks if block.language == language]

    @property
    def commands(self):
        """Each line of the shell blocks, with its continuations and without its comment."""
        return [
            Block("sh", block.line + block.text.count("\n", 0, line.start()), command)
            for block in self.in_language("sh")
            for line in re.finditer(r"(.*\\\n)*.+", block.text)
            if (command := re.sub(r"(^|\s)#.*", "", line[0]).strip())
        ]

    @property
    def commands_to_run(self):
        return [each for each in self.commands if not each.text.startswith(tuple(NOT_RUN))]


PAGES = {path.stem: Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
