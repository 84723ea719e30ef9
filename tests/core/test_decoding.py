import pytest

from lexci.core.decoding import decode, open_text

SAVED = [
    *((bom, name) for bom in ("", "\ufeff") for name in ("utf-8", "utf-16-le", "utf-16-be")),
    ("", "cp1252"),
]


def read(path, content, encoding=None):
    path.write_bytes(content)
    with open_text(path, encoding) as file:
        return file.read()


@pytest.mark.parametrize(("bom", "encoding"), SAVED)
def test_a_short_text_with_one_rare_letter_reads_as_it_was_written(tmp_path, bom, encoding, caplog):
    for text in ("", "a: ü", "t,T [°C]\r\n0,1\r", "BMEP;µ\n", "MZ,€\n\0\0\0", "# ß\n\x1a"):
        content = (bom + text).encode(encoding)
        assert decode(content) == read(tmp_path / "file", content) == text
    assert not caplog.records


@pytest.mark.parametrize(("bom", "encoding"), SAVED[:-1])
def test_a_large_file_may_have_a_character_at_any_place(tmp_path, bom, encoding):
    for shift in range(1, 12):
        text = "x" * shift + "温,😀,1\n" * 2**14
        assert read(tmp_path / "file", (bom + text).encode(encoding)) == text


@pytest.mark.parametrize(("text", "encoding"), [("темп,1\n", "cp1251"), ("温度,1\n", "shift_jis")])
def test_a_named_encoding_holds_unless_a_bom_says_otherwise(tmp_path, text, encoding):
    assert decode(text.encode(encoding), encoding) == text
    assert read(tmp_path / "file", (text * 2**14).encode(encoding), encoding) == text * 2**14
    assert decode(text.encode("utf-16"), encoding) == text


def test_a_byte_that_windows_1252_lacks_spoils_nothing_else():
    assert decode(b"\x81 20 \xb0C \x80") == "\ufffd 20 °C €"


def test_one_bad_byte_does_not_undo_the_named_encoding():
    assert decode("温度".encode("shift_jis") + b" \xff", "shift_jis") == "温度 \ufffd"
