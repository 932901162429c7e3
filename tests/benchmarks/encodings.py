"""How often a file's encoding is guessed right: `python -m tests.benchmarks.encodings`."""

from hardbank.shared.errors import InvalidInputError
from hardbank.shared.text_files import Decoder
from tests.support.languages import ENCODINGS, KINDS, sample

WIDE = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


def is_right(text, data):
    try:
        return Decoder().decode(data, "file") == text
    except InvalidInputError:
        return False


def main():
    whole = [(sample(kind, name, rows), code) for name, code in ENCODINGS for kind in KINDS for rows in (3, 30, 1000)]
    sparse = [
        (sample(kind, name, rows, foreign_rows=3), code)
        for name, code in ENCODINGS
        for kind in KINDS
        for rows in (30, 3000)
    ]
    texts = dict(whole)
    groups = {
        "UTF-8": [(text, text.encode()) for text in texts],
        "UTF-16 or UTF-32, with a mark": [(text, f"\ufeff{text}".encode(code)) for text in texts for code in WIDE],
        "UTF-16 or UTF-32, with no mark": [(text, text.encode(code)) for text in texts for code in WIDE],
        "Legacy, in one language": [(text, text.encode(code)) for text, code in whole],
        "Windows-1252, ASCII but for three rows": [
            (text, text.encode(code)) for text, code in sparse if code == "cp1252"
        ],
        "Other legacy, ASCII but for three rows": [
            (text, text.encode(code)) for text, code in sparse if code != "cp1252"
        ],
    }
    for name, files in groups.items():
        print(f"{name}: {sum(is_right(*file) for file in files)} of {len(files)}")


if __name__ == "__main__":
    main()
