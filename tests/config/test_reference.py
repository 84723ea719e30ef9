import json

import pytest
from jsonschema import Draft202012Validator

from lexci.config import yaml_reader
from lexci.config.loader import all_keys, dump_config, load_config
from lexci.config.reference import json_schema, reference_page
from lexci.config.schema import Config
from lexci.config.shipped import shipped_configs, shipped_folder

SHIPPED = [*shipped_configs().values(), *sorted(shipped_folder("minion_stubs").rglob("*.yaml"))]


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(json_schema())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def parse(text):
    return yaml_reader.parse(text, str)[0]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_shipped_configs_load_and_fit_the_schema_also_with_their_defaults(validator, path):
    validator.validate(parse(path.read_text("utf-8")))
    validator.validate(parse(dump_config(load_config(path))))


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("x-anchors: {a: 1}", True),
        ("replay: {capacity: 1e6}", True),
        ("safety: {action_low: 1, action_high: [2, 3]}", True),
        ("replay: {capacity: 0}", False),
        ("algorithm: {gama: 0.5}", False),
        ("algorithm: {gamma: 1}", False),
        ("algorithm: {hidden: [0]}", False),
        ("training: {schedule: weekly}", False),
    ],
)
def test_an_editor_flags_what_the_loader_would(validator, text, valid):
    assert validator.is_valid(parse(f"target: {{gymnasium: A-v0}}\n{text}")) == valid


def test_the_reference_page_has_every_key():
    page = reference_page().replace(".NAME", "")
    for key in all_keys(Config):
        section, _, name = key.rpartition(".")
        table = page.split(f"## `{section}`\n" if section else "## Top level\n")[1].split("## ")[0]
        assert f"| `{name}` |" in table or f"## `{key}`" in page
