import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexci.core.errors import UsageError, describe
from lexci.core.text import file_name, printable, rounded


def test_text_cannot_steer_a_terminal():
    assert printable("a\x1b[2J\nb\u202e µ") == "a?[2J b? µ"
    assert printable("abcdef", 3) == "abc..."


@given(st.text(st.characters()))
def test_any_text_makes_one_plain_path_component(text):
    assert re.fullmatch(r"[a-z0-9_-]{1,80}", file_name(text))


def test_names_that_a_file_system_would_confuse_stay_apart():
    names = ["bench", "Bench", "a/b", "a_b", "a b", "x" * 70, "x" * 71, "", "..", "\udcff"]
    assert len(set(map(file_name, names))) == len(names)
    assert file_name("bench") == "bench"


@pytest.mark.parametrize("name", ["aux", "con", "com1"])
def test_names_that_windows_reserves_are_avoided(name):
    assert file_name(name) != name


def test_an_error_becomes_one_encodable_line_with_the_place_if_it_is_foreign():
    with pytest.raises(OSError, match="port") as caught:
        raise OSError("no port\n  \udcff")
    assert re.fullmatch(r"OSError: no port \? \(.*test_text.py:\d+\)", describe(caught.value))
    assert describe(UsageError("as it is")) == "as it is"


def test_a_large_number_is_written_out_and_a_small_one_keeps_its_digits():
    values = (481_930.4, 99_999.7, -1234.56, 0.0123456, 1e15)
    assert [rounded(v) for v in values] == ["481930", "100000", "-1234.6", "0.012346", "1e+15"]
    assert rounded(-481_930.4, commas=True) == "-481,930"
