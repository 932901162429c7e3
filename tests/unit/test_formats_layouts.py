"""The layouts of published benchmarks. The samples are model-written, after each benchmark's description."""

import gzip
import json
import zipfile
from collections import Counter

import pytest

from hardbank.clients.formats.banks.reader import read_bank, validate_bank
from hardbank.clients.formats.export import Export, Provenance
from hardbank.shared.config.bank_mapping import BankMapping
from hardbank.shared.domain.questions import LETTERS, grading_error, key_text
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Question
from tests.support.bank_files import save
from tests.support.data import public

ASK, THINGS = "What is it?", ["cup", "pan", "jar"]
WIDE = dict(zip(["a0", "a1", "a2"], THINGS, strict=True))
PLAIN = {"question": ASK, "options": THINGS, "answer": "B"}

# Each holds one question, whose key is "pan", and the fields that it must get.
LAYOUTS = {
    "video-mme.parquet": (
        [{"video_id": "001", "videoID": "fF", "question_id": "001-1", "task_type": "Counting", "question": ASK,
          "options": ["A. cup", "B. pan", "C. jar"], "answer": "B"}],
        {"question_id": "001-1", "video_id": "fF", "task_type": "Counting"},
    ),
    "mvbench.json": (
        [{"video": "Z.mp4", "question": ASK, "candidates": THINGS, "answer": "pan", "start": 1.5, "end": 17}],
        {"video_id": "Z.mp4", "clip": {"start": 1.5, "end": 17}},
    ),
    "mlvu.json": (
        [{"video": "m.mp4", "duration": 9, "question": ASK, "candidates": THINGS, "answer": "pan",
          "question_type": "plotQA"}],
        {"video_id": "m.mp4", "task_type": "plotQA"},
    ),
    "longvideobench.json": (
        [{"video_id": "x", "id": "x_0", "video_path": "x.mp4", "question": ASK, "candidates": THINGS,
          "correct_choice": 1, "question_category": "S2E"}],
        {"question_id": "x_0", "video_id": "x", "task_type": "S2E"},
    ),
    "tvqa.jsonl": (
        [{**WIDE, "answer_idx": 1, "q": ASK, "qid": 7, "ts": "1-2", "vid_name": "s01"}],
        {"question_id": "7", "video_id": "s01"},
    ),
    "mmbench.tsv": (
        "index\tquestion\thint\tA\tB\tC\tD\tanswer\tcategory\n4\tWhat is it?\tIt is hot.\tcup\tpan\tjar\t\tB\tocr\n",
        {"question_id": "4", "task_type": "ocr", "question": "It is hot.\n\nWhat is it?"},
    ),
    "hellaswag.jsonl": ([{"ind": 4, "ctx_a": "What", "ctx": ASK, "endings": THINGS, "label": 1}], {"question_id": "4"}),
    "mmlu.csv": ("What is it?,cup,pan,jar,B\n", {}),
    "mmlu.parquet": ([{"question": ASK, "subject": "s", "choices": THINGS, "answer": 1}], {"task_type": "s"}),
    "star.csv": (",question,answer_number,a0,a1,a2,answer\n1,What is it?,1,cup,pan,jar,pan\n", {}),
    "padded.csv": ("Question,Option 1,Option 2,Option 3,Option 4,Answer\nWhat is it?,cup,pan,jar,N/A,(B)\n", {}),
    "chinese.xlsx": ([["题目", "选项A", "选项B", "选项C", "答案"], [ASK, *THINGS, "B"]], {}),
    "arc.jsonl": (
        [{"id": "a", "question": {"stem": ASK, "choices": [{"text": text, "label": str(at)} for at, text in
          enumerate(THINGS, 1)]}, "answerKey": "2"}],
        {"question_id": "a"},
    ),
    "arc.parquet": ([{"question": ASK, "choices": {"text": THINGS, "label": list("ABC")}, "answerKey": "B"}], {}),
    "by-label.json": ([{**PLAIN, "options": dict(zip("abc", THINGS, strict=True)), "answer": "b"}], {}),
    "flags.json": ([{"question": ASK, "answers": [{"text": text, "correct": text == "pan"} for text in THINGS]}], {}),
    "bigbench.json": ({"name": "t", "examples": [{"input": ASK, "target_scores": {"cup": 0, "pan": 1, "jar": 0}}]}, {}),
    "bbh.json": (
        {"canary": "c", "examples": [{"input": f"{ASK}\nOptions:\n(A) cup\n(B) pan\n(C) jar", "target": "(B)"}]}, {},
    ),
    "run-in.jsonl": ([{"question": f"{ASK} A. cup B. pan C. jar", "answer": "B. pan"}], {}),
    "mmmu.jsonl": ([{**PLAIN, "options": str(THINGS)}], {}),
    "piped.csv": ("question,choices,answer\nWhat is it?,cup|pan|jar,pan\n", {}),
    "by-id.json": ({"q9": PLAIN}, {"question_id": "q9"}),
    "by-video.json": ({"v1": {"count": [PLAIN]}}, {"video_id": "v1", "task_type": "count"}),
    "by-category.json": ({"count": {"v1": [PLAIN]}}, {"video_id": "v1", "task_type": "count"}),
    "grouped.json": ([{"video_id": "v1", "fps": 3, "questions": [PLAIN]}], {"video_id": "v1"}),
    "grouped.jsonl": ([{"video": "v1", "qa": [{"uid": "u", **PLAIN}]}], {"video_id": "v1", "question_id": "u"}),
    "columns.json": ({name: [value] for name, value in PLAIN.items()}, {}),
}  # fmt: skip


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_loads_with_no_flags_and_is_written_back_as_it_came(tmp_path, name):
    content, fields = LAYOUTS[name]
    source = save(tmp_path / name, content)
    [question], layout = validate_bank(source).accept()
    expected = Question(**{"question": ASK, "question_id": question.question_id, **fields}, options=THINGS, answer="B")
    expected.row, expected.extra_json = question.row, question.extra_json
    assert question == expected

    [copy] = Export([question], Provenance("b"), print, layout).write(tmp_path / "out" / name, "original")
    assert validate_bank(copy).accept() == ([question], layout)
    if name.endswith((".json", ".jsonl")):
        assert json.loads(copy.read_text()) == json.loads(source.read_text())
    elif name.endswith("sv"):
        assert copy.read_text() == content


@pytest.mark.parametrize(
    "written", ["['cup' 'pan'\n 'jar']", '["cup", "pan", "jar"]', "A) cup\nB) pan\nC) jar", "cup; pan; jar"]
)
def test_a_list_inside_a_string(tmp_path, written):
    assert read_bank(save(tmp_path / "b.json", [{**PLAIN, "options": written}]))[0].options == THINGS


def test_what_each_field_means_is_told_and_a_mapping_overrides_it(tmp_path):
    path = save(tmp_path / "b.csv", "question,Ask,x,y,answer,Right,type\nnote,What is it?,cup,pan,A,2,t\n")
    fields = {"question": "ask", "options": ["x", "y"], "answer": "Right", "task_type": None}
    told = []
    [question] = read_bank(path, BankMapping(fields=fields, key_format="index1"), told.append)
    assert (question.question, key_text(question), question.task_type) == (ASK, "pan", "")
    assert json.loads(question.extra_json) == {"question": "note", "answer": "A", "type": "t"}
    assert 'answer: "Right", an index from 1' in [" ".join(line.split()) for line in told]
    with pytest.raises(InvalidInputError, match=r'no field "z" to take options from; it has "question", "Ask"'):
        read_bank(path, BankMapping(fields={"options": "x,z"}))


def keyed(tmp_path, keys, options=("w", "x", "y", "z"), **mapping):
    records = [{"question": f"Q{row}?", "options": list(options), "answer": key} for row, key in enumerate(keys)]
    return [question.answer for question in read_bank(save(tmp_path / "b.json", records), BankMapping(**mapping))]


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        *(([1, 2, 3], "wxyz"), ([3], "2345"), ([0, 4], "wxyz"), ([0, 1], "1023"), ([1, 2, 3] * 20 + [0], "wxyz")),
        *(([[1, 2], [2, 3]], "wxyz"), (["1, 2"], "wxyz")),  # Each lists several.
    ],
)
def test_keys_that_fit_two_readings_are_refused_with_the_flag(tmp_path, keys, options):
    with pytest.raises(InvalidInputError, match="--key-format") as refusal:
        keyed(tmp_path, keys, options)
    assert refusal.value.reason == "AMBIGUOUS_KEY"


def test_keys_are_settled_by_the_whole_file_or_by_the_flag(tmp_path):
    assert keyed(tmp_path, [0, 3]) == keyed(tmp_path, ["1", "4.0"]) == ["A", "D"]
    assert keyed(tmp_path, [0, 1] * 6 + [4])[-3:] == ["A", "B", "4"]
    assert [keyed(tmp_path, [3], "2345", key_format=way) for way in ("index0", "index1", "text")] == [
        ["D"],
        ["C"],
        ["B"],
    ]
    assert [keyed(tmp_path, ["A"], "CADB", key_format=way) for way in (None, "text")] == [["A"], ["B"]]
    assert keyed(tmp_path, ["A"], key_format="text") == ["A?"]
    assert keyed(tmp_path, ["A", "NA"], ["None", "NA"]) == ["A", "NA"]


def test_a_known_layout_settles_what_its_keys_cannot(tmp_path):
    records = [
        {"video": "v", "question": ASK, "candidates": list(each), "answer": key}
        for each, key in [("2345", 3), ("CADB", "A")]
    ]
    assert [question.answer for question in read_bank(save(tmp_path / "b.json", records))] == ["B", "B"]


def test_padding_is_dropped_and_reported_but_a_real_option_stays(tmp_path):
    rows = ["Q1,x,y,N/A,N/A,A", "Q2,x,y,z,N/A,A", "Q3,x,y,z,N/A,D", "Q4,x,y,007,None,A", "Q5,None,NA,null,007,A"]
    warnings = []
    bank = read_bank(save(tmp_path / "b.csv", "\n".join(["question,A,B,C,D,answer", *rows])), warn=warnings.append)
    assert [each.options[2:] for each in bank] == [[], ["z"], ["z", "N/A"], ["007", "None"], ["null", "007"]]
    assert '"N/A" after the last option was dropped as padding, in 2 rows' in warnings[0]


def test_rows_may_have_any_number_of_options(tmp_path):
    records = [{"question": ASK, "options": list("abcdefg"[:count]), "answer": "B"} for count in (0, 2, 7)]
    assert [grading_error(each) for each in read_bank(save(tmp_path / "b.json", records))] == [
        "it has fewer than two options",
        None,
        None,
    ]


def test_a_table_with_no_header_is_not_guessed_at(tmp_path):
    path = save(tmp_path / "b.csv", "q1,What is it?,cup,pan,B\nq2,And this?,jar,pan,A\n")
    with pytest.raises(InvalidInputError, match="--field question=column_2"):
        read_bank(path)
    bank = read_bank(path, BankMapping(fields={"question": "column_2", "question_id": "column_1"}))
    assert [(each.question_id, key_text(each)) for each in bank] == [("q1", "pan"), ("q2", "jar")]


def test_columns_with_no_header_may_come_in_any_order(tmp_path):
    fields = {"answer": "column_1", "question": "column_2", "options": "column_3,column_4"}
    [question] = read_bank(save(tmp_path / "b.csv", "B,What is it?,cup,pan,a remark\n"), BankMapping(fields=fields))
    assert (question.question, key_text(question), len(question.options)) == (ASK, "pan", 2)


@pytest.mark.parametrize("end", ["1200.5", "1200,5", "1,200.5", "1.200,5", "1\xa0200.5", "1.2005E+03", "20:00.5"])
def test_seconds_fences_and_totals_as_people_save_them(tmp_path, end):
    table = f"```csv\nvideo;question;A;B;answer;start;end\nv;Which?;1;2;A;0;{end}\nTotal;;1;2;;0;9\n```\n"
    [question] = read_bank(save(tmp_path / "b.csv", table))
    assert (question.clip.end, question.row) == (1200.5, 3)
    with pytest.raises(InvalidInputError, match="decimals or thousands"):
        read_bank(save(tmp_path / "b.csv", table.replace(end, "1,200")))


def test_a_folder_is_one_bank_and_is_written_back_file_by_file(tmp_path):
    for name in ("count", "order"):
        save(tmp_path / "in" / f"{name}.json", [{"id": 0, "video": name, **PLAIN}])
    save(tmp_path / "in" / "info.json", {"licence": "MIT"})
    warnings = []
    bank, layout = validate_bank(tmp_path / "in").accept(warn=warnings.append)
    assert [(each.question_id, each.task_type) for each in bank] == [("count_0", "count"), ("order_0", "order")]
    assert "info.json: it was not read" in warnings[0]
    new = Question(
        question_id="order_1", video_id="order", task_type="order", question="New?", options=THINGS, answer="A"
    )
    Export([*bank, new], Provenance("b"), print, layout).write(tmp_path / "out", "original")
    assert [record["id"] for record in json.loads((tmp_path / "out" / "order.json").read_text())] == [0, 1]


def test_a_zip_and_a_gzip_hold_a_bank(tmp_path):
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("inner/b.json", json.dumps([PLAIN]))
    (tmp_path / "b.jsonl.gz").write_bytes(gzip.compress(json.dumps(PLAIN).encode()))
    assert (
        read_bank(tmp_path / "b.zip")
        == read_bank(tmp_path / "b.jsonl.gz")
        == read_bank(save(tmp_path / "b.json", [PLAIN]))
    )


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    import openpyxl

    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on this bank"])
    sheet = workbook.create_sheet("Bank")
    for row in (["My title"], [], ["question", "A", "B", "C", "D", "answer"], [ASK, 0.5, 7, 2.5, 0.1 + 0.2, "A"]):
        sheet.append(row)
    for cell, style in {"B4": "0%", "C4": "000", "D4": "0.00"}.items():
        sheet[cell].number_format = style
    workbook.save(tmp_path / "b.xlsx")
    [question] = read_bank(tmp_path / "b.xlsx")
    assert (question.options, question.row) == (["50%", "007", "2.50", "0.3"], 4)
    sheet["E4"] = "=1+1"
    workbook.save(tmp_path / "b.xlsx")
    with pytest.raises(InvalidInputError, match="cell E4 is a formula that was never computed"):
        read_bank(tmp_path / "b.xlsx")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("e.json", {"v1": {"duration": 9, "location": {"3": [[1, 2.5]]}}}),
        ("e.json", {"v1_3": [{"start": 1, "end": 2.5}]}),
        ("e.csv", "question_id;start;end\nv1_3;1;2,5\n"),
    ],
)
def test_evidence_comes_from_a_side_file(tmp_path, name, content):
    mapping = BankMapping(evidence=save(tmp_path / name, content))
    [question] = read_bank(save(tmp_path / "b.json", [{"id": "v1_3", **PLAIN}]), mapping)
    assert [(span.start, span.end) for span in question.evidence] == [(1, 2.5)]
    with pytest.raises(InvalidInputError, match="none of its ids is in the bank"):
        read_bank(save(tmp_path / "b.json", [{"id": "other", **PLAIN}]), mapping)


@pytest.mark.parametrize(
    ("path", "count", "invalid"),
    [
        ("nextgqa", 3358, 0),
        ("star/STAR.csv", 7098, 0),
        ("mmlu", 300, 0),
        pytest.param("mmlu_pro/llama3-70b.zip", 12032, 5, marks=pytest.mark.slow),
        ("mmmu_pro", 1730, 4),
        ("bbh/temporal_sequences.json", 250, 0),
        ("arc/ARC-Challenge-Dev.jsonl", 299, 0),
    ],
)
def test_public_banks_have_their_published_counts(path, count, invalid):
    bank = read_bank(public(path))
    assert (len(bank), sum(bool(grading_error(question)) for question in bank)) == (count, invalid)
    assert all(question.evidence for question in bank) == (path == "nextgqa")


def test_public_keys_agree_with_a_second_source():
    by_index = {question.question_id: question.answer for question in read_bank(public("nextqa/val.csv"))}
    assert all(each.answer == by_index[each.question_id] for each in read_bank(public("nextgqa/val.csv")))
    path = public("arc/ARC-Challenge-Dev.jsonl")
    labels = Counter(json.loads(line)["answerKey"] for line in path.read_text().splitlines())
    expected = {letter: labels[letter] + labels[str(at)] for at, letter in enumerate(LETTERS[:5], 1)}
    assert Counter(question.answer for question in read_bank(path)) == Counter(expected)
