"""The manual says what the product does."""

import re
import subprocess
import sys

import pytest
import yaml

import lexci
from lexci.config.loader import load_config
from lexci.config.recording_map import RecordingMap
from lexci.config.shipped import shipped_configs
from tests.processes import ROOT, read_csv, read_summary

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_api_page_lists_every_public_name_and_each_one_loads():
    for name in lexci.__all__:
        assert re.search(rf"`(lexci\.)?{name}\b", page("api.md")), name
        assert getattr(lexci, name).__name__ == name


def test_importing_lexci_and_using_a_policy_loads_no_torch():
    code = (
        "import lexci, sys; lexci.load_policy, lexci.load_episodes, lexci.Recording, lexci.Spec\n"
    )
    code += "assert not {'torch', 'tensorboard', 'grpc'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_api_examples_run_and_the_formats_page_explains_what_they_leave(lab):
    code = "\n".join(blocks(page("api.md") + page("evaluation.md"), "python"))
    code = code.replace("overrides={", 'overrides={"link.listen": "127.0.0.1:0", ')
    (lab.folder / "example.py").write_text(code)
    assert "training 200" in lab.run("python", "example.py")
    assert lexci.load_policy(lab.folder / "mine.lexci").trunk[0].bias.size == 32

    run = lab.folder / "first"
    files = [path.name for path in run.iterdir() if not path.name.startswith(".")]
    columns = [*read_csv(run / "log.csv")[0], *read_csv(run / "validation.csv")[0]]
    for word in (*files, *columns, *read_summary(run)):
        assert re.search(rf"`{word}[`/]", page("formats.md")), word


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_configs_load_and_links_lead_somewhere(path):
    text = path.read_text("utf-8")
    for block in blocks(text, "yaml"):
        load = RecordingMap.model_validate if block.startswith("# map.yaml") else load_config
        load(yaml.safe_load(block.replace("1e6", "1000000")))
    for link, _, anchor in (t.partition("#") for t in re.findall(r"\]\((?!https:)([^)]+)\)", text)):
        target = path.parent / link if link else path
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_shipped_config_is_named():
    assert all(f"`{name}`" in page("running.md") for name in shipped_configs())
