"""Small images that can be told apart, and banks that hold them as the benchmarks do."""

import base64
import csv
import io
import random
from functools import cache

import PIL.Image

from tests.support.bank_files import save


@cache
def picture(seed, kind="png", size=(24, 24)):
    """Noise, so that it does not shrink when it is packed."""
    file = io.BytesIO()
    PIL.Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1])).save(file, kind)
    return file.getvalue()


def b64(data):
    return base64.b64encode(data).decode()


def struct(data):
    """A cell of Hugging Face's Image feature."""
    return {"bytes": data, "path": "picture.png"}


def save_bank(path, records):
    """Also as a TSV, in which a list is written as pandas writes it."""
    if path.suffix != ".tsv":
        return save(path, records)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(records[0]), delimiter="\t")
        writer.writeheader()
        writer.writerows(records)
    return path


def save_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder
