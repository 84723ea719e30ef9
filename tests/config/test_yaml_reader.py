import math

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from lexci.config import yaml_reader
from lexci.core.errors import UsageError


def parse(text):
    return yaml_reader.parse(text, lambda line: f"line {line}")[0]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("1e-3", 0.001), ("1E+6", 1e6), ("1.e3", 1e3), ("-.5", -0.5), ("-.inf", -math.inf)],
        *[("010", 10), ("1_000", 1000), ("0x1F", 31), ("+3", 3)],
        *[("~", None), ("", None), ("Null", None), ("yes", True), ("OFF", False)],
        *[("12:30", "12:30"), ("2024-01-02", "2024-01-02"), ("'1e3'", "1e3"), ("~/a", "~/a")],
    ],
)
def test_a_value_means_what_a_person_would_think(text, value):
    found = parse(f"key: {text}")["key"]
    assert (found, type(found)) == (value, type(value))


def test_keys_are_text_or_indices():
    assert parse("{on: 1, null: 2, 3: 3, '4': 4}") == {"on": 1, "null": 2, 3: 3, "4": 4}


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later_ones():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\nd: *a"
    data = parse(text)
    assert data["c"] == {"x": 3, "y": 1, "z": 2}
    assert data["d"] == data["a"]
    assert data["d"] is not data["a"]


@pytest.mark.parametrize(
    "text",
    [
        "a:\t\n  b:\t[1,\t2]\t# note\t\n",
        "a:\n\xa0\xa0b:\xa0[1, 2]\n",
        "---\ra:\r  b: [1, 2]\r...\r\x1a",
    ],
)
def test_what_editors_and_web_pages_leave_behind_is_harmless(text):
    assert parse(text) == {"a": {"b": [1, 2]}}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n  b: 1\n  b: 2", "line 3: repeated key a.b, first on line 2; keep one"),
        ("a:\n\tb: 1", "line 2: a tab; indent with spaces"),
        ("a: [1,\nb: 2", "line 2: .*brackets"),
        ('a: 1\nb: "C:\\Users"', "line 2: .*single quotes"),
        ("a: 1\nb: *c", "line 2: .*&anchor"),
        ("a: 1\n---\nb: 2", "line 2: a second document"),
        ("a: [level [m]]", "put a name with a unit in quotes"),
        ("```yaml\na: 1\n```", "line 1: a backtick"),
        ("a: 1\nb: \x07", "line 2: a control character"),
        ("a: !!python/name:print", "line 1: the tag .* is not supported"),
        ("a: !!bool maybe", "line 1: 'maybe' is no valid bool"),
        ('"\\ud800": 1', "line 1: .* is no valid str"),
        ("<<: 3", "line 1: << merges sections only"),
        ("[a]: 3", "line 1: a key must be a plain word"),
        ("a: " + "[" * 2000, "more than 32 deep"),
        ("a: &a [*a]", "more than 32 levels"),
        ("a: &a {<<: *a}", "more than 32 levels"),
        (BOMB, "more than 100,000 values"),
        (f"a: &a {'x' * 5000}\nb: [{'*a, ' * 300}]", "more than 1,048,576 characters"),
    ],
    ids=lambda text: text[:20],
)
def test_a_refusal_names_line_and_cause(text, message):
    with pytest.raises(UsageError, match=message):
        parse(text)


AWKWARD = [
    "1e3",
    "010",
    "no",
    "~",
    "<<",
    "12:30",
    "",
    "a:\tb",
    "a: \xa0",
    "\x85",
    "a \n b ",
    "\x1a",
]
texts = st.sampled_from(AWKWARD) | st.text(max_size=5)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts | st.integers(), inner),
    max_leaves=8,
)


@given(values)
def test_what_is_dumped_reads_back_here_and_in_pyyaml(value):
    data = {"value": value, "awkward": dict(zip(AWKWARD, AWKWARD, strict=True))}
    assert parse(yaml_reader.dump(data)) == yaml.safe_load(yaml_reader.dump(data)) == data
