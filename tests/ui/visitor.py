"""Uses the page as a person does: by pointer and keys, on what is in sight."""

import json
import re

from benchmarks.harness.browser import Browser
from tests.processes import wait_until

_KEYS = {"Tab": 9, "Enter": 13, "ArrowLeft": 37, "+": 187}


def serve(lab, *arguments):
    """A lexci ui, and its URL."""
    ui = lab.start("lexci", "ui", *arguments)
    ui.wait_for("token=")
    return ui, wait_until(lambda: re.search(r"(http\S+)\n", ui.output))[1]


class Visitor(Browser):
    def until(self, expression):
        return wait_until(lambda: self.js(expression), expression)

    def sees(self, selector, text):
        """Keeps that element in sight until it has the text, and gives all its text."""
        try:
            return self.until(f"""((node) => {{
                if (!node.closest('#top')) node.closest('section').scrollIntoView();
                return node.innerText.includes({json.dumps(text)}) && node.innerText;
            }})(document.querySelector({json.dumps(selector)}))""")
        except AssertionError as error:
            raise AssertionError(f"{error}; the page says:\n{self.text()}") from None

    def clicks(self, section, name):
        """The enabled button or box with that name, once it is there and nothing covers it."""
        found = f"""[...document.querySelectorAll('#{section} :is(button, input)')].find((node) =>
            (node.ariaLabel ?? node.labels[0]?.innerText ?? node.innerText) === {json.dumps(name)}
            && node.ariaDisabled !== 'true')"""
        place = self.until(f"""((node) => {{
            if (!node) return null;
            if (!node.closest('#top')) node.scrollIntoView({{ block: 'center' }});
            const box = node.getBoundingClientRect(), [x, y] = [box.x + 8, box.y + 8];
            return node.contains(document.elementFromPoint(x, y)) && {{ x, y }};
        }})({found})""")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def chooses(self, section, label, option):
        self.until(f"""((menu) => {{
            const wanted = {json.dumps(option)};
            if (![...menu?.options ?? []].some(({{ text }}) => text === wanted)) return;
            menu.value = wanted;
            return menu.dispatchEvent(new Event('change'));
        }})([...document.querySelectorAll('#{section} select')]
            .find((menu) => menu.labels[0].firstChild.data === '{label}'))""")

    def presses(self, key):
        event = {"key": key, "windowsVirtualKeyCode": _KEYS[key]}
        self.call("Input.dispatchKeyEvent", type="keyDown", text="\r" * (key == "Enter"), **event)
        self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def types(self, field, text):
        own = f"document.getElementById('{field}')"
        self.until(f"{own} && ({own}.focus(), {own}.select(), true)")
        self.call("Input.insertText", text=text)

    def downloads(self, name, folder):
        """The file that the browser has saved."""
        before = set(folder.iterdir())
        self.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
        self.clicks("downloads", f"Download {name}")

        def saved():
            new = set(folder.iterdir()) - before
            return (
                len(new) == 1
                and not any(re.search(r"crdownload|org\.chromium", f.name) for f in new)
                and new
            )

        return wait_until(saved, f"the download of {name}").pop()

    def rows(self, section):
        """Of its table, each as a dict by the columns' titles."""
        cells = "[...row.cells].map((cell) => cell.innerText.replace(/\\s+/g, ' ').trim())"
        titles, *rows = self.js(
            f"[...document.querySelectorAll('#{section} tr')].map((row) => {cells})"
        ) or [[]]
        return [dict(zip(titles, row, strict=True)) for row in rows]

    def plotted(self, holder, name):
        """What uPlot has of one signal in the scope or the viewer: x, and each line by its kind."""
        return self.js(f"""(({{ chart: {{ plot, view }} }}) => {{
            const kinds = [...view.band?.edges.map((_, i) => i ? 'above' : 'below') ?? [],
                ...view.lines.map((line) => line.kind)];
            return {{
                x: plot.data[0], range: [plot.scales.x.min, plot.scales.x.max],
                levels: view.levels.map((level) => level.label),
                ...Object.fromEntries(kinds.map((kind, i) => [kind, plot.data[i + 1]])),
            }};
        }})([...{holder}.strips.rows.values()]
            .find((row) => row.strip.name === {json.dumps(name)}))""")
