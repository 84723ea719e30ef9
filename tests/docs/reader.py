"""Follows a page as a user does, and notices what is left out."""

import ast
import os
import shutil
from collections import deque

from tests.processes import BIN


class Reader:
    """Commands must come in the page's order, and so must Python. `beginning` is of the next."""

    def __init__(self, page, lab, marks):
        self.page, self.lab, self.folder = page, lab, lab.folder
        self._left = {
            "sh": deque(page.commands_to_run),
            "python": deque(page.in_language("python")),
        }
        self._marks = marks  # gets a file for each line of Python that has run
        self._statements = set()
        self.prefix = ()  # of each shell, to put it in a namespace

    def start(self, beginning, add="", swap=None):
        """Types a command, with `add` after it and each key of `swap` replaced by its value."""
        command = swapped(self._next("sh", beginning).text, swap)
        return self.shell(f"{command.removesuffix('&')} {add}")

    def run(self, beginning, add="", swap=None):
        """The output of a command, which must succeed."""
        return self.start(beginning, add, swap).expect(0)

    def run_mentioned(self, span, add=""):
        """The same for a command in the prose or in a table, in any order."""
        assert span in self.page.spans, f"{self.page.path.name} has no `{span}`"
        return self.shell(f"{span} {add}").expect(0)

    def shell(self, command):
        """Starts any command, with the scratch folder as the home too."""
        path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
        env = {"PATH": path, "HOME": str(self.folder), "XDG_STATE_HOME": ""}
        return self.lab.start(shutil.which("bash"), "-c", command, env=env, prefix=self.prefix)

    def save_python(self, beginning, name, swap=None):
        """Appends a block to a file. Each of its statements must run before the test ends."""
        block = self._next("python", beginning)
        tree = ast.increment_lineno(ast.parse(swapped(block.text, swap)), block.line - 1)
        for node in list(ast.walk(tree)):
            for field, value in ast.iter_fields(node):
                if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                    setattr(node, field, [each for old in value for each in (self._mark(old), old)])
        with (self.folder / name).open("a", encoding="utf-8") as file:
            print(ast.unparse(tree), file=file)

    def save_yaml(self, part, name, swap=None):
        """Writes the one YAML block that holds `part`."""
        [block] = [block for block in self.page.in_language("yaml") if part in block.text]
        (self.folder / name).write_text(swapped(block.text, swap), "utf-8")

    def finish(self):
        ran = {int(path.name) for path in self._marks.iterdir()}
        left = {each.line for examples in self._left.values() for each in examples}
        lines = sorted(left | (self._statements - ran))
        assert not lines, f"no test runs these lines of {self.page.path.name}: {lines}"

    def _next(self, language, beginning):
        assert self._left[language], f"{self.page.path.name} has no further {language}"
        found = self._left[language].popleft()
        assert found.text.startswith(beginning), (
            f"{self.page.path.name}:{found.line} comes next, not {beginning!r}:\n{found.text}"
        )
        return found

    def _mark(self, statement):
        self._statements.add(statement.lineno)
        return ast.parse(f"open({str(self._marks / str(statement.lineno))!r}, 'w').close()").body[0]


def swapped(text, swap):
    for old, new in (swap or {}).items():
        assert old in text, f"no {old!r} to replace in:\n{text}"
        text = text.replace(old, str(new))
    return text
