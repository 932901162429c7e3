"""Text in the encodings that people save it in. The samples are model-written."""

import pytest

from hardbank.clients.formats.banks.reader import read_bank, validate_bank
from hardbank.clients.formats.export import Export, Provenance
from hardbank.clients.formats.materials.reader import read_materials
from hardbank.clients.sdk import Client
from hardbank.shared import limits
from hardbank.shared.config.settings import Config
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.text_files import Decoder, read_bytes
from tests.support.languages import ENCODINGS, KINDS, sample

WIDE = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


def decoded(data, encoding=None):
    decoder = Decoder(encoding)
    return decoder.decode(data, "f.csv"), [notice for _, notice in decoder.notices()]


@pytest.mark.parametrize("named", [None, "cp1250"])
@pytest.mark.parametrize("encoding", ["utf-8", *WIDE])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_unicode_is_read_as_such_with_no_notice_whatever_is_named(encoding, mark, named):
    text = sample("csv", "zh", 30)
    assert decoded((mark + text.replace("\n", "\r\n")).encode(encoding), named) == (text, [])


@pytest.mark.parametrize("text", ["BMI,question\n", "ID3,é\n", "# coding: cp1250\n", "a +AGE- b", "狗", ""])
def test_utf8_that_looks_like_something_else_is_utf8(text):
    assert decoded(text.encode()) == (text, [])


@pytest.mark.parametrize(("language", "encoding"), ENCODINGS)
def test_files_in_a_legacy_encoding_load_with_a_notice(language, encoding):
    for text in (sample(kind, language, rows) for kind in KINDS for rows in (30, 1000)):
        found, [notice] = decoded(text.encode(encoding))
        assert found == text
        assert "--encoding" in notice


@pytest.mark.parametrize(("language", "encoding"), [("en", "cp1252"), ("zh", "gb18030"), ("ru", "cp1251")])
def test_a_long_english_bank_keeps_its_few_rows_outside_ascii(language, encoding):
    text = sample("csv", language, 3000, foreign_rows=3)
    found, [notice] = decoded(text.encode(encoding))
    assert (found, f"read as {encoding}" in notice) == (text, True)


@pytest.mark.parametrize(("language", "encoding"), [*ENCODINGS, ("ru", "koi8-r"), ("ko", "utf-16-be")])
def test_a_named_encoding_reads_a_file_that_gives_little_to_guess_from(language, encoding):
    text = sample("csv", language, 300, foreign_rows=3)
    assert decoded(text.encode(encoding), encoding) == (text, [])


@pytest.mark.parametrize(
    ("data", "named", "cause"),
    [
        (b"plain", "polish", 'the encoding "polish" is not known'),
        (b"plain", "base64", 'the encoding "base64" is not known'),
        (b"id\ncaf\xe9\n", "utf8", "f.csv, line 2: it is not valid utf-8 text"),
        (b"id\n\nx\x81y\n", "windows-1252", "f.csv, line 3: it is not valid cp1252 text"),
        ("她先打开冰箱\n".encode() * 20 + b"caf\xe9\n", None, "f.csv, line 21: it is not valid utf-8 text"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), None, "f.csv: it is not a text file"),
        (b"PK\x03\x04\x14\0\0\0\x08\0", None, "f.csv: it is not a text file"),
        (b"id,question\n" * 20 + b"q1,Why?\0\n", None, "it holds a NUL character"),
        (b"\0" * 8, "cp1250", "f.csv: it is not a text file"),
    ],
)
def test_what_cannot_be_decoded_is_refused_with_its_cause(data, named, cause):
    with pytest.raises(InvalidInputError, match=cause):
        decoded(data, named)


@pytest.mark.parametrize("named", [None, "cp1250"])
@pytest.mark.parametrize(("mark", "language"), [("", "pl"), ("", "tr"), ("", "ru"), ("", "zh"), ("\ufeff", None)])
def test_utf8_with_a_stray_byte_is_refused_and_never_read_as_a_legacy_encoding(mark, language, named):
    text = mark + (sample("csv", language, 30) if language else "id,question\n")
    line = text.count("\n") + 1
    with pytest.raises(InvalidInputError, match=f"line {line}: it is not valid utf-8"):
        decoded(text.encode() + b"caf\xe9\n", named)


@pytest.mark.parametrize("sign", ["～", "‧", "￥"])
def test_big5_is_read_as_windows_writes_it(sign):
    text = sample("csv", "tw", 30) + f"三{sign}五\n"
    assert decoded(text.encode("cp950"))[0] == text


def test_the_sdk_warns_of_a_guess_when_it_exports_or_compares_a_file(tmp_path):
    bank, out, warnings = tmp_path / "bank.csv", tmp_path / "out.json", []
    bank.write_text(sample("csv", "pl", 30), "cp1250")
    with Client(home=tmp_path / "home", on_warning=warnings.append) as client:
        client.export(bank, out)
        client.diff(bank, out)
    assert sum("it was read as cp1250" in each for each in warnings) == 2


def test_many_subtitles_get_one_notice_for_each_encoding(tmp_path):
    files = {"v1": ("pl", "cp1250"), "v2": ("cs", "cp1250"), "v3": ("tr", "cp1254"), "v4": ("tr", "utf-8")}
    for video, (language, encoding) in files.items():
        (tmp_path / f"{video}.srt").write_text(sample("srt", language, 30), encoding)
    warnings = []
    assert len(list(read_materials(tmp_path, files, warnings.append))) == 4
    first, second = warnings
    assert "v1.srt: it was read as cp1250 (like 1 more file)" in first
    assert "v3.srt: it was read as cp1254, which gives" in second


def test_a_folder_of_banks_names_each_encoding(tmp_path):
    for language, encoding in (("pl", "cp1250"), ("tr", "cp1254")):
        (tmp_path / f"{language}.csv").write_text(sample("csv", language, 30), encoding)
    warnings = []
    read_bank(tmp_path, warn=warnings.append)
    assert [encoding for each in warnings for encoding in ("cp1250", "cp1254") if encoding in each] == [
        "cp1250",
        "cp1254",
    ]


def test_the_original_layout_of_a_legacy_file_is_written_as_utf8(tmp_path):
    text = sample("csv", "pl", 30)
    (tmp_path / "bank.csv").write_text(text, "cp1250")
    questions, layout = validate_bank(tmp_path / "bank.csv").accept()
    Export(questions, Provenance("bank"), print, layout).write(tmp_path / "out.csv", "original")
    assert (tmp_path / "out.csv").read_text("utf-8") == text


def test_the_config_is_decoded_as_the_flag_or_the_variable_says(tmp_path):
    path, warnings = tmp_path / "hardbank.yaml", []
    path.write_text("hardbank:\n  solver_revision: żółć\n", "iso8859-2")
    for environment, flags in (({"HARDBANK_ENCODING": "latin2"}, {}), ({}, {"encoding": "latin2"})):
        assert Config.load(path, environment, warnings.append, **flags).hardbank.solver_revision == "żółć"
    assert not warnings
    Config.load(path, {}, warnings.append)
    assert "hardbank.yaml: it was read as" in warnings[0]


def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10_000)
    (tmp_path / "big").write_text("x" * 10_001)
    (tmp_path / "folder").mkdir()
    for name, cause in [("gone", "no such file"), ("folder", "folder"), ("big", "larger than")]:
        with pytest.raises(InvalidInputError, match=f"{name}: .*{cause}"):
            read_bytes(tmp_path / name)
