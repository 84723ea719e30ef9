"""What the pages name exists: commands, flags, keys, Python names, files and headings."""

import argparse
import pkgutil
import re
import shlex
import subprocess
import sys
import tomllib

import pytest

import lexci
from lexci.cli import master, minion, tool
from lexci.config.loader import load_config, read_file, validate
from lexci.config.recording_map import RecordingMap
from lexci.config.schema import Config
from lexci.config.shipped import shipped_configs
from lexci.targets.opening import is_hardware
from tests.docs.pages import NOT_RUN, PAGES
from tests.processes import ROOT

each_page = pytest.mark.parametrize("page", PAGES.values(), ids=list(PAGES))

OTHERS_FLAGS = {"--only_export_initial_models"}  # LExCI 2's
NO_KEYS = {"validation.csv", "sweep.json", "target.K"}


@pytest.fixture(scope="module")
def parsers():
    """By how each command is typed."""
    [commands] = tool.make_parser()._subparsers._group_actions
    found = {f"lexci {name}": parser for name, parser in commands.choices.items()}
    return found | {"lexci-master": master.make_parser(), "lexci-minion": minion.make_parser()}


def flags(parser):
    return parser._option_string_actions


def is_key(dotted):
    """Below a key that takes a mapping, anything is."""
    section = Config
    for name in dotted.split("."):
        if name not in section.model_fields:
            return False
        field, section = section.model_fields[name], section.section_under(name)
        if section is None:
            return dotted.endswith(name) or "dict" in str(field.annotation)
    return True


def mentions(page):
    """Code spans, and the synopses in plain blocks, each on one line."""
    plain = "".join(block.text for block in page.in_language(""))
    return [*page.spans, *re.sub(r"\n +\[", " [", plain).splitlines()]


@each_page
def test_commands_have_the_flags_and_choices_that_are_named(page, parsers):
    every_flag = {flag for parser in parsers.values() for flag in flags(parser)} | OTHERS_FLAGS
    for text in mentions(page):
        if program := re.match(r"lexci(-\w+| [a-z-]+)(?= |$)", text):
            assert program[0] in parsers, text
            for flag, value in re.findall(r"(--[\w-]+)(?: ([a-z][\w|]*))?", text):
                assert flag in flags(parsers[program[0]]), text
                if value and (choices := flags(parsers[program[0]])[flag].choices):
                    assert set(value.split("|")) <= set(choices), text
        elif flag := re.match(r"--[\w-]+", text):
            assert flag[0] in every_flag, text


def test_the_synopsis_has_every_command_and_the_flags_of_master_and_minion(parsers):
    [synopsis, *_] = PAGES["running"].in_language("")
    *programs, commands = re.split(r"\n(?=lexci)", synopsis.text)
    assert {f"lexci {name}" for name in re.findall(r"[\w-]+", commands)[1:]} == {
        name for name in parsers if " " in name
    }
    for text in programs:
        known = flags(parsers[text.split()[0]])
        shown = {flag for flag, action in known.items() if action.help != argparse.SUPPRESS}
        assert set(re.findall(r"--[\w-]+", text)) == shown - {"-h", "--help", "--version"}


def test_each_command_that_is_not_run_is_on_a_page_and_stands_alone():
    typed = [each.text for page in PAGES.values() for each in page.commands]
    for beginning in NOT_RUN:
        exempt = [text for text in typed if text.startswith(beginning)]
        assert exempt and not re.search(r"[;&|]", "".join(exempt)), beginning


@each_page
def test_extras_packages_and_make_targets_exist(page):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for text in (*page.spans, *(each.text for each in page.commands)):
        if named := re.match(r"pip install '\.\[(.*)\]'", text):
            assert set(named[1].split(",")) <= set(extras), text
        elif named := re.match(r"sudo apt install (.*)", text):
            in_ci = re.findall(r"[\w+-]+", (ROOT / ".ci/run").read_text())
            assert set(named[1].split()) <= set(in_ci), text
        elif named := re.fullmatch(r"make ([a-z-]+)", text):
            assert f"\n{named[1]}:" in (ROOT / "Makefile").read_text(), text


def test_ray_takes_the_commands_for_a_cluster(lab):
    """They are only parsed."""
    typed = [shlex.split(each.text) for each in PAGES["scaling"].commands]
    assert [words[:2] for words in typed] == [["ray", "start"]] * 2
    code = f"from ray.scripts.scripts import start\nfor words in {typed}:\n"
    lab.run("python", "-c", code + " start.make_context('start', words[2:])")


@each_page
def test_dotted_keys_are_in_the_schema(page):
    sections = "|".join(name for name in Config.model_fields if Config.section_under(name))
    keys = re.findall(r"--set ([a-z][\w.]*)=", page.text)
    for span in page.spans:
        keys += re.findall(rf"^(?:{sections})\.[\w.]+(?=$|: )", span)
    assert [key for key in keys if not is_key(key) and key not in NO_KEYS] == []


@each_page
def test_configs_and_maps_load_as_they_are(page, tmp_path):
    for block in page.in_language("yaml"):
        (path := tmp_path / f"line-{block.line}.yaml").write_text(block.text, "utf-8")
        if block.text.startswith("# map.yaml"):
            validate(RecordingMap, *read_file(path, "map", ""))
        elif (config := load_config(path)).target.given and is_hardware(config):
            assert not config.unstated_for_hardware(), path.name


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)]+)\)", page.prose)
    for link, _, anchor in (each.partition("#") for each in links):
        target = page.path.parent / link if link else page.path
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[target.stem].prose, re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@each_page
def test_source_files_and_python_names_exist(page):
    for span in page.spans:
        if re.fullmatch(r"(\w+/)+\w+\.py|(lexci|tests|minion_stubs)(/\w+)+/?", span):
            assert (ROOT / span).exists() or list(ROOT.glob(f"lexci/**/{span}")), span
        elif name := re.match(r"lexci(\.\w+)+(?=$|\()", span):
            if not re.search(r"\.(c|h|txt|json|v1|K|NAME)$", span):
                pkgutil.resolve_name(name[0])
        elif part := re.fullmatch(r"python -m benchmarks ([a-z_]+)", span):
            assert list(ROOT.glob(f"benchmarks/*/{part[1]}.py")), span


def test_every_page_and_every_shipped_config_is_named():
    assert [name for name in PAGES if f"(docs/{name}.md)" not in PAGES["README"].text] == ["README"]
    assert set(shipped_configs()) <= set(PAGES["running"].spans)


def test_the_api_page_lists_every_public_name_and_each_one_loads():
    for name in lexci.__all__:
        assert re.search(rf"`(lexci\.)?{name}\b", PAGES["api"].text), name
        assert getattr(lexci, name).__name__ == name


def test_importing_lexci_and_using_a_policy_loads_no_torch():
    code = (
        "import lexci, sys; lexci.load_policy, lexci.load_episodes, lexci.Recording, lexci.Spec\n"
    )
    code += "assert not {'torch', 'tensorboard', 'grpc'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
