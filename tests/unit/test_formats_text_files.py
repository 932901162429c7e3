"""Text in the encodings that people save it in. The samples are model-written."""

import pytest

from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.text_files import decode, read_text

WIDE = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", *WIDE])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_unicode_with_or_without_a_mark(encoding, mark):
    assert decode(f"{mark}id,问题\r\n1,她先洗了一个杯子\r".encode(encoding), "f") == "id,问题\n1,她先洗了一个杯子\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("café", "cp1252"),
        ("It is 25°C", "cp1252"),
        ("she’s “naïve” – £5…", "cp1252"),
        ("INFORMAÇÃO, Größe, élève", "cp1252"),
        ("狗", "gbk"),
        ("她先打开冰箱，然后坐下。", "gbk"),
        ("她先打開冰箱，然後坐下。", "big5"),
        ("Она открывает холодильник, а потом садится за стол и пьёт чай.", "cp1251"),
    ],
)
def test_a_few_words_in_a_legacy_encoding_among_ascii(text, encoding):
    text = f"video,question,answer\nv1,{text},0\n"
    assert decode(text.encode(encoding), "f") == text


@pytest.mark.parametrize(
    "data",
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), b"PK\x03\x04\x14\0\0\0\x08\0", b"\0" * 8, b"\x01\x02\x03"],
)
def test_binary_data_is_refused(data):
    with pytest.raises(InvalidInputError, match=r"f\.csv: it is not a text file"):
        decode(data, "f.csv")


def test_an_unclear_encoding_is_refused_rather_than_garbled():
    with pytest.raises(InvalidInputError, match="save it as UTF-8"):
        decode(
            "video,question,answer\nv1,彼女は冷蔵庫を開けてから、いすに座ってお茶を飲みます。,0\n".encode("cp932"), "f"
        )


def test_damaged_utf8_is_refused_rather_than_garbled():
    with pytest.raises(InvalidInputError, match="f, line 2: the UTF-8 text is damaged"):
        decode("她先打开冰箱\n".encode() + b"caf\xe9\n", "f")


def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10_000)
    (tmp_path / "big").write_text("x" * 10_001)
    (tmp_path / "folder").mkdir()
    for name, cause in [("gone", "no such file"), ("folder", "folder"), ("big", "larger than")]:
        with pytest.raises(InvalidInputError, match=f"{name}: .*{cause}"):
            read_text(tmp_path / name)
