"""Each way that a bank holds its images gives the same bytes in the same places, and so does each export."""

import base64
import gzip
import io
import json
import random
import shutil

import openpyxl
import PIL.Image
import pytest

from hardbank.clients.banks.checks import check_bank
from hardbank.clients.banks.diffs import diff
from hardbank.clients.formats.banks.first_questions import Limit, read_first
from hardbank.clients.formats.banks.memory import validate_records
from hardbank.clients.formats.banks.reader import validate_bank
from hardbank.clients.formats.containers import embedded_images
from hardbank.clients.formats.export import Export, Provenance
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.domain import identity, images
from hardbank.shared.domain.needs import Need, unmet_needs
from hardbank.shared.domain.option_references import refer_to_each_other
from tests.support.pictures import b64, picture, save_bank, save_files, struct

A, B, C, D = picture(1), picture(2, "jpeg"), picture(3, "webp"), picture(4, "bmp")
ASKED = {"question": "What is it?", "options": ["cup", "pan"], "answer": "A"}
FILES = {"1.png": A, "2.jpg": B, "3.webp": C}
WIDE = {"question": "What is it?", "A": "cup", "B": "pan", "answer": "A"}


def shown(reading):
    """Each question's images, with None for one that cannot be shown."""
    reading.accept()
    return [[reading.images.read(it) if it.sha256 else None for it in each.images] for each in reading.questions]


def texts(reading):
    return [[each.question, *each.options] for each in reading.questions]


def rows(column, *cells, base=ASKED):
    return [{"index": at, **base, column: cell} for at, cell in enumerate(cells, 1)]


def read(folder, name, records, files=None, **options):
    save_files(folder, files or {})
    return validate_bank(save_bank(folder / name, records), **options)


def mmmu(question, options, explanation, *files):
    cells = {f"image_{at}": file and struct(file) for at, file in enumerate([*files, None, None][:3], 1)}
    return {"question": question, "options": str(options), "explanation": explanation, **cells, "answer": "A"}


LAYOUTS = {
    "MMBench": ("b.tsv", rows("image", b64(A), b64(B), "1", base=WIDE), {}, [[A], [B], [A]]),
    "VLMEvalKit's lists": (
        "b.tsv",
        [each | {"image_path": "['x.jpg', 'y.jpg']"} for each in rows("image", "2", [b64(A), b64(B)], base=WIDE)],
        {},
        [[A, B], [A, B]],
    ),
    "data URIs": ("b.jsonl", rows("image", f"data:image/webp;base64,{b64(C)}", None), {}, [[C], []]),
    "base64 in lines": ("b.json", rows("img", base64.encodebytes(B).decode(), b64(D)), {}, [[B], [D]]),
    "base64 for URLs": ("b.json", rows("image", base64.urlsafe_b64encode(B).decode()), {}, [[B]]),
    "a column with another name": ("b.json", rows("chart", b64(A)), {}, [[A]]),
    "Parquet structs": ("b.parquet", rows("image", struct(A), None, struct(D)), {}, [[A], [], [D]]),
    "Parquet lists": ("b.parquet", rows("image", [struct(A), struct(B)], [struct(C)]), {}, [[A, B], [C]]),
    "Parquet bytes": ("b.parquet", rows("image", A, B), {}, [[A], [B]]),
    "Parquet base64": (
        "b.parquet",
        rows("image", b64(A), b64(picture(5, size=(90, 90)))),
        {},
        [[A], [picture(5, size=(90, 90))]],
    ),
    "MathVista": (
        "b.parquet",
        [each | {"image": "images/1.jpg"} for each in rows("decoded_image", struct(A))],
        {},
        [[A]],
    ),
    "MMMU": (
        "b.parquet",
        [
            mmmu("Is <image 1> like <image 2>?", ["yes", "no"], "", A, B),
            mmmu("What is <image 1>?", ["cup", "pan"], "See <image 2>.", A, C),
            mmmu("Which is a cup?", ["<image 1>", "<image 2>"], "", B, C),
            mmmu("And <image 2>?", ["cup", "pan"], "See <image 1>.", C, D),
            mmmu("So <image 1>?", ["cup", "pan"], "?", A, B),
            mmmu("Then <image 1>, and the table?", ["cup", "pan"], "", A, B),
        ],
        {},
        [[A, B], [A], [B, C], [D], [A], [A, B]],
    ),
    "a solution's image": (
        "b.parquet",
        [each | {"solution_image": struct(B)} for each in rows("image", struct(A))],
        {},
        [[A]],
    ),
    "paths": (
        "b.json",
        rows("image", "p/1.png", "p\\2.jpg", ["p/2.jpg", "p/1.png"]),
        {"p/1.png": A, "p/2.jpg": B},
        [[A], [B], [B, A]],
    ),
    "names in a folder of images": (
        "b.tsv",
        rows("image_path", "1.png", "2", base=WIDE),
        {"images/1.png": A, "images/2.jpg": B},
        [[A], [B]],
    ),
    "ScienceQA": (
        "problems.json",
        {
            str(at): ASKED | {"image": cell, "solution": "A cup."}
            for at, cell in ((5, "image.png"), (6, None), (7, "image.png"))
        },
        {"images/test/5/image.png": A, "images/train/7/image.png": B},
        [[A], [], [B]],
    ),
    "SEED-Bench": (
        "SEED-Bench.json",
        {"questions": [ASKED | {"question_id": at, "data_id": f"14_{at}", "data_type": "image"} for at in (1, 2)]},
        {"SEED-Bench-image/14_1": B, "SEED-Bench-image/14_2": A},
        [[B], [A]],
    ),
    "options that are paths": (
        "b.json",
        [ASKED | {"image": "1.png", "options": ["2.jpg", "3.webp"]}],
        {"1.png": A, "2.jpg": B, "3.webp": C},
        [[A, B, C]],
    ),
    "options that are base64": ("b.tsv", [WIDE | {"A": b64(A), "B": b64(B)}], {}, [[A, B]]),
    "options that are structs": ("b.parquet", [ASKED | {"options": [struct(A), struct(B)]}], {}, [[A, B]]),
    "a column for each option": (
        "b.json",
        [WIDE | {"option_a_image": "1.png", "option_b_image": "2.jpg"}],
        {"1.png": A, "2.jpg": B},
        [[A, B]],
    ),
    "a column for each side": ("b.json", [ASKED | {"left": "1.png", "right": "2.jpg"}], FILES, [[A, B]]),
    "a context's image": ("b.json", [ASKED | {"question_image": "1.png", "context_image": "2.jpg"}], FILES, [[A, B]]),
    "base64 beside a path": ("b.json", [ASKED | {"image_1": b64(A), "image_2": "2.jpg"}], FILES, [[A, B]]),
    "the same image twice": ("b.json", [ASKED | {"image": b64(A), "decoded_image": b64(A)}], {}, [[A]]),
    "an empty first column": (
        "b.json",
        [ASKED | {"question": "Is <image 3> in <image 2>?", "image_1": None, "image_2": "1.png", "image_3": "2.jpg"}],
        FILES,
        [[A, B]],
    ),
    "Parquet that pandas saved as a table": ("b.tsv", rows("image", struct(A), B, base=WIDE), {}, [[A], [B]]),
    "a chat's parts": (
        "b.json",
        rows("image", [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{b64(A)}"}}]),
        {},
        [[A]],
    ),
    "SEED-Bench with a video": (
        "b.json",
        rows("data_id", "14_1", "7.webm"),
        {"SEED-Bench-image/14_1": B},
        [[B], []],
    ),
    "in the passage": ("b.json", [ASKED | {"passage": "It lay here. ![](<my 1.png>)"}], {"my 1.png": A}, [[A]]),
    "Qwen's tags": ("b.json", [ASKED | {"question": "Picture 1: <img>1.png</img> What is it?"}], FILES, [[A]]),
    "Markdown and HTML": (
        "b.json",
        [ASKED | {"question": 'Is ![x](1.png) like <img src="2.jpg">?'}],
        {"1.png": A, "2.jpg": B},
        [[A, B]],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_read_and_every_export_gives_it_back(tmp_path, layout):
    name, records, files, expected = LAYOUTS[layout]
    reading = read(tmp_path / "in", name, records, files | {"README": b""})
    assert shown(reading) == expected
    assert [each.kind for each in reading.problems] == []

    for format in ("json", "jsonl", "tsv", "xlsx", "parquet", "dataset", "original"):
        out = tmp_path / format / (name if format == "original" else "out" if format == "dataset" else f"out.{format}")
        warn = print if format == "dataset" else pytest.fail  # A dataset says what its tasks cannot show.
        Export(reading.questions, Provenance("b"), warn, reading.layout_json, image_bytes=reading.images.read).write(
            out, format
        )
        again = validate_bank(out)
        assert (format, shown(again), texts(again)) == (format, expected, texts(reading))
        carried = [[again.images.read(image) for image in images.carried(each)] for each in again.questions]
        assert list(map(set, carried)) == [
            set(map(reading.images.read, images.carried(each))) for each in reading.questions
        ]


@pytest.mark.parametrize(
    ("question", "options", "expected"),
    [
        ("<image>\nWhat is it?", ["cup", "pan"], ["<image 1> <image 2>\nWhat is it?", "cup", "pan"]),
        ("Is <img> like <img>?", ["yes", "no"], ["Is <image 1> like <image 2>?", "yes", "no"]),
        ("Which?", ["<image>", "<image>"], ["Which?", "<image 1>", "<image 2>"]),
        ("Is <image_2> like <Image1>?", ["yes", "no"], ["Is <image 2> like <image 1>?", "yes", "no"]),
        ("Is <image_0> like <image_1>?", ["yes", "no"], ["Is <image 1> like <image 2>?", "yes", "no"]),
        ("Which?", ["y.jpg", "x.jpg"], ["Which?", "<image 2>", "<image 1>"]),
    ],
)
def test_places_are_numbered(tmp_path, question, options, expected):
    record = {"question": question, "options": options, "answer": "A", "data_id": ["x.jpg", "y.jpg"]}
    reading = read(tmp_path, "b.parquet", [record | {"image": [struct(A), struct(B)]}])
    assert (texts(reading), shown(reading)) == ([expected], [[A, B]])


def in_options(reading):
    """Each option's images."""
    (files,) = shown(reading)
    return [[files[number - 1] for number in images.places(option)] for option in reading.questions[0].options]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"option_images": [None, "1.png"]}, [[], [A]]),
        ({"option_images": "[None, '1.png']"}, [[], [A]]),
        ({"option_images": {"B": "2.jpg", "A": "1.png"}}, [[A], [B]]),
        ({"option_images": ["1.png"]}, [[None], []]),
        ({"option_a_image": ["1.png", "2.jpg"], "option_b_image": "3.webp"}, [[A, B], [C]]),
        ({"option_a_image": "1.png", "option_b_image": "gone.png"}, [[A], [None]]),
        ({"option_2_image": "2.jpg", "option_1_image": "1.png"}, [[A], [B]]),
        ({"option_0_image": "1.png", "option_1_image": "2.jpg"}, [[A], [B]]),
        ({"options": [], "a_image": "1.png", "b_image": "2.jpg"}, [[A], [B]]),
        ({"options": [{"text": "cup", "image": "1.png"}, {"text": "pan", "image": b64(B)}]}, [[A], [B]]),
        ({"options": [{"label": "A", "image": "1.png"}, {"label": "B", "image": "2.jpg"}]}, [[A], [B]]),
        ({"options": ["a.png", "b.png"]}, [[B], [A]]),
        ({"options": ["p/8.png", "p/9.png", "neither"], "image": "1.png"}, [[None], [None], []]),
    ],
)
def test_each_option_gets_its_own_images(tmp_path, change, expected):
    assert in_options(read(tmp_path, "b.json", [ASKED | change], FILES | {"a.png": B, "b.png": A})) == expected


def test_an_option_that_equals_the_questions_image_does_not_replace_it_or_share_its_number(tmp_path):
    reading = read(tmp_path, "b.json", [ASKED | {"image": "1.png", "options": ["2.jpg", "1.png"]}], FILES)
    assert (shown(reading), texts(reading)) == ([[A, B, A]], [["What is it?", "<image 2>", "<image 3>"]])


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"image_1": "1.png", "image_2": "gone.png"}, [A, None]),
        ({"image_1": "gone.png", "image_2": "1.png"}, [None, A]),
        ({"left_image": "1.png", "right_image": "gone.png"}, [A, None]),
        ({"question": "What is <image 1>?", "images": [None, "2.jpg"]}, [None, B]),
        ({"image": "4"}, [None]),
    ],
)
def test_no_other_image_takes_the_place_of_one_that_is_lacking(tmp_path, change, expected):
    assert shown(read(tmp_path, "b.json", [ASKED | change], FILES | {"4.png": A, "4.jpg": B})) == [expected]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"image": "1.png", "reference": "2.jpg"}, {Need("image", "reference", is_plain=False)}),
        ({"image": b64(A), "depth": b64(B)}, {Need("image", "depth", is_plain=False)}),
        ({"options": ["8.png", "9.png"]}, {Need("image")}),
        ({"passage": "It lay here. ![](9.png)"}, {Need("image")}),
        ({"image": b64(A), "image_path": "9.png", "solution_image": b64(B), "data_type": "image"}, set()),
        ({"image": "1.png", "a_image": "2.jpg", "b_image": "3.webp"}, set()),
    ],
)
def test_admission_sees_the_images_that_are_not_shown(tmp_path, change, expected):
    assert unmet_needs(read(tmp_path, "b.json", [ASKED | change], FILES).questions[0]) == expected


@pytest.mark.parametrize(
    ("names", "folder"), [(("cups/q.json", "pans/r.json"), ""), (("cups.json", "pans.json"), "images/")]
)
def test_two_tasks_with_the_same_path_keep_their_own_images(tmp_path, names, folder):
    bank = save_files(tmp_path / "in", {f"{folder}cups/1.png": A, f"{folder}pans/1.png": B})
    for name in names:
        save_bank(bank / name, [ASKED | {"id": name, "image": "1.png"}])
    reading = validate_bank(bank)
    export = Export(
        reading.questions, Provenance("b"), pytest.fail, reading.layout_json, image_bytes=reading.images.read
    )
    export.write(tmp_path / "out", "original")
    assert shown(reading) == shown(validate_bank(tmp_path / "out")) == [[A], [B]]

    (bank / f"{folder}pans/1.png").unlink()
    assert shown(validate_bank(bank)) == [[A], []]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"image": b64(B[: len(B) * 9 // 10])}, "damaged or cut short"),
        ({"image": b64(A[:-40])}, "damaged or cut short"),
        ({"image": b64(random.Random(0).randbytes(900))}, "no image of a known type"),
        ({"image": "99"}, "no such file"),
        ({"image": "(31,464 characters)"}, "no such file"),
        ({"image": "https://example.com/1.png"}, "nothing is downloaded"),
        ({"image": "", "question": "What is in this picture?"}, "its cell is empty"),
        ({"question": "Is <image 1> like <image 2>?"}, "no such image"),
    ],
)
def test_a_lacking_image_marks_only_its_own_question(tmp_path, change, cause):
    good, bad = rows("image", b64(A), b64(B), base=WIDE)
    reading = read(tmp_path, "b.tsv", [good, bad | change])
    assert shown(reading)[0] == [A]
    assert cause in images.problem(reading.questions[1])
    assert [(each.severity, each.kind, each.row) for each in check_bank(reading).problems] == [
        ("invalid", "missing_image", 3)
    ]


def test_base64_may_be_broken_by_any_kind_of_space(tmp_path):
    cell = f"{b64(A)[:76]}\u00a0{b64(A)[76:]}"
    assert shown(read(tmp_path, "b.tsv", rows("image", cell, base=WIDE))) == [[A]]


@pytest.mark.parametrize("name", ["\ud800.png", "data:image/png;base64,\ud800"])
def test_among_embedded_images_one_that_is_not_valid_text_is_missing(tmp_path, name):
    (tmp_path / "b.json").write_text(json.dumps(rows("image", b64(A), name)))
    assert shown(validate_bank(tmp_path / "b.json")) == [[A], [None]]


def test_among_paths_one_that_is_not_valid_text_makes_a_bad_row(tmp_path):
    (tmp_path / "a.png").write_bytes(A)
    (tmp_path / "b.json").write_text(json.dumps(rows("image", "a.png", "\ud800.png")))
    assert [bool(each.unreadable) for each in validate_bank(tmp_path / "b.json").questions] == [False, True]


@pytest.mark.parametrize(
    ("cells", "files", "expected"),
    [
        (["left/1.png", "right/1.png"], {"left/1.png": A}, [A, None]),
        (["left/1.png", "right/1.png"], {"1.png": A}, [None, None]),
        (["1.png", "2.png"], {"a/1.png": A, "b/1.png": B, "b/2.png": C}, [None, C]),
        (["1.png", "2.png"], {"1.png": A, "2_copy.png": B, "2.jpg": B, "12.png": B}, [A, None]),
        (["image.png", "image.png"], {"test/2/image.png": A, "test/3/image.png": B}, [None, A]),
        (["/old/disk/p/1.png", "../p/2.png"], {"p/1.png": A, "p/2.png": B}, [A, B]),
    ],
)
@pytest.mark.parametrize("zipped", [False, True])
def test_a_path_never_takes_a_likely_other_file(tmp_path, cells, files, expected, zipped):
    materials = save_files(tmp_path / "m", files)
    materials = tmp_path / shutil.make_archive(tmp_path / "m", "zip", materials) if zipped else materials
    (tmp_path / "bank").mkdir()
    assert shown(read(tmp_path / "bank", "b.json", rows("image", *cells), materials=materials)) == [
        [each] for each in expected
    ]


def test_a_path_does_not_lead_out_of_the_banks_folder(tmp_path):
    save_files(tmp_path, {"other/2.png": B})
    records = rows("image", "1.png", "../other/2.png", str(tmp_path / "other/2.png"))
    assert shown(read(tmp_path / "bank", "b.json", records, {"1.png": A})) == [[A], [None], [None]]


def test_a_column_of_which_no_file_is_found_stays_a_field_with_a_warning(tmp_path):
    reading = read(tmp_path, "b.json", rows("image", "1.png"))
    assert (shown(reading), reading.questions[0].extra_json) == ([[]], '{"image": "1.png"}')
    assert "--materials" in reading.problems[0].message


def test_options_that_are_about_file_names_stay_text(tmp_path):
    reading = read(tmp_path, "b.json", [ASKED | {"options": ["cat.png", "cat.txt"], "image": b64(A)}])
    assert (texts(reading), shown(reading)) == ([["What is it?", "cat.png", "cat.txt"]], [[A]])


def test_a_picture_that_is_pasted_into_a_workbook_gets_a_warning(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (WIDE, WIDE.values()):
        workbook.active.append(list(row))
    workbook.active.add_image(openpyxl.drawing.image.Image(io.BytesIO(A)), "F2")
    workbook.save(path := tmp_path / "b.xlsx")
    assert [each.message[:34] for each in validate_bank(path).problems] == ["no picture in the workbook is read"]


@pytest.mark.parametrize(
    ("options", "is_fixed"),
    [(["A", "B", "none"], True), (["(a)", "(b)"], True), (["Point A", "Point B"], True), (["A", "O"], False)],
)
def test_options_that_name_the_parts_of_an_image_by_their_own_letters_are_not_rotated(options, is_fixed):
    assert refer_to_each_other(options) == is_fixed


def test_the_columns_can_be_named(tmp_path):
    records = [ASKED | {"image": b64(A), "depth": b64(B)}]
    assert "--field images=image,depth" in read(tmp_path, "b.json", records).problems[0].message
    for given, expected in (("image,depth", [A, B]), ("", [])):
        assert shown(read(tmp_path, "b.json", records, mapping=BankMapping(fields={"images": given}))) == [expected]


@pytest.mark.parametrize("chunk", [100, 101, 999, 4096])
def test_where_the_stream_is_cut_makes_no_difference(tmp_path, monkeypatch, chunk):
    files = [picture(seed, ("png", "jpeg")[seed % 2], (3 + seed, 20)) for seed in range(20)]
    text = json.dumps([{"image": b64(file), **ASKED} for file in files]).replace("/", "\\/")  # As pandas writes it.
    (tmp_path / "b.json.gz").write_bytes(gzip.compress(text.encode()))
    monkeypatch.setattr(embedded_images, "_CHUNK_BYTES", chunk)
    assert shown(validate_bank(tmp_path / "b.json.gz")) == [[file] for file in files]


def test_the_limit_on_a_file_does_not_count_its_images(tmp_path, monkeypatch):
    monkeypatch.setattr("hardbank.shared.limits.MAX_FILE_BYTES", 2000)
    for name, cell in (("b.tsv", b64), ("b.parquet", struct)):
        path = save_bank(tmp_path / name, rows("image", *(cell(picture(seed)) for seed in range(9)), base=WIDE))
        assert shown(read_first(path, BankMapping(), None, Limit(2))) == [[picture(0)], [picture(1)]]


def test_a_program_gives_bytes_structs_or_pillow_images():
    opened = PIL.Image.open(io.BytesIO(A))
    first, second, third = shown(validate_records(rows("image", B, struct(C), opened), BankMapping(), None))
    assert (first, second, PIL.Image.open(io.BytesIO(third[0])).tobytes()) == ([B], [C], opened.tobytes())


def test_questions_are_told_apart_by_their_images_and_not_by_their_order(tmp_path):
    which = {"question": "Which is a cup?", "options": ["<image 1>", "<image 2>"]}
    records = [
        ASKED | {"image": [b64(A)]},
        ASKED | {"image": [b64(B)]},
        which | {"image": [b64(A), b64(B)], "answer": "A"},
        which | {"image": [b64(B), b64(A)], "answer": "B"},
        which | {"image": [b64(C), b64(C)], "answer": "A"},
    ]
    reading = read(tmp_path, "b.json", records)
    found = [(each.row, each.kind, each.message[:16]) for each in check_bank(reading).problems]
    assert found == [(4, "duplicate", "it repeats row 3"), (5, "repeated_key", "the text of its ")]
    first, second, third, fourth = map(identity.unordered_hash, reading.questions[:4])
    assert (first == second, third == fourth) == (False, True)


def test_questions_that_share_a_wording_keep_their_ids_when_a_row_goes(tmp_path):
    records = [ASKED | {"image": b64(file)} for file in (A, B, C)]
    old, new = (read(tmp_path, "b.json", part).questions for part in (records, records[1:]))
    found = diff(old, new)
    assert (found.removed_count, found.unchanged_count, found.changes[0].before) == (1, 2, old[0])
