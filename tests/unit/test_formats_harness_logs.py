"""Reading other harnesses' logs. The samples are model-written, with the fields that each harness's source writes."""

import json
import sys

import pytest

from hardbank.clients.formats.banks.reader import read_bank
from hardbank.clients.formats.predictions.agreement import checked
from hardbank.clients.formats.predictions.fit import require_fit_all
from hardbank.clients.formats.predictions.leaderboard import read_leaderboard
from hardbank.clients.formats.predictions.reader import read_predictions
from hardbank.shared.domain.recordings import replay
from hardbank.shared.errors import InvalidInputError
from hardbank.v1.question_pb2 import Question
from tests.support.bank_files import save

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

TOOLS = ["a saw", "a drill", "a long-handled garden rake", "a file"]
BANK = [
    Question(
        question_id=name, question=f"What lies on shelf {at}?", options=TOOLS, answer="ABCD"[at], video_id=f"v{at}"
    )
    for at, name in enumerate(["2", "x", "0", "y"])
]
PICKS = "ACCB"  # The first and third are right.
ASKED = [(at, each, pick) for at, (each, pick) in enumerate(zip(BANK, PICKS, strict=True))]


def prompt(question, options=TOOLS):
    listed = "".join(f"({letter}) {text}\n" for letter, text in zip("ABCD", options, strict=False))
    return f"Watch the video, and pick one.\nQuestion:{question.question}\nOptions:\n{listed}Give the letter only."


def letters(recording, bank=BANK):
    said = {each.question_id: each for each in recording}
    picks = (replay(said.get(each.question_id), each.options).choice for each in bank)
    return "".join("-" if pick is None else "ABCD"[pick] for pick in picks)


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def read(tmp_path, warnings):
    def read(files, bank=BANK, formats=()):
        paths = [save(tmp_path / "run" / name, content) for name, content in files.items()]
        recording = read_predictions(paths[0] if len(paths) == 1 else tmp_path / "run", bank, warnings.append)
        return letters(checked({"m": recording}, bank, formats, warnings.append)["m"], bank)

    return read


def lmms(at, question, reply, **more):
    return {"doc_id": at, "target": question.answer, "filtered_resps": reply, "input": prompt(question), **more}


def helm_instance(at, question):
    marked = zip(TOOLS, "ABCD", strict=True)
    references = [{"output": {"text": text}, "tags": ["correct"] * (own == question.answer)} for text, own in marked]
    return {"id": f"id{at + 5}", "input": {"text": question.question}, "references": references}


def helm_state(at, question, pick, shown=TOOLS):
    reply = " " + "ABCD"[shown.index(TOOLS["ABCD".index(pick)])]
    mapping = dict(zip("ABCD", shown, strict=True))
    return {
        "instance": helm_instance(at, question),
        "output_mapping": mapping,
        "result": {"completions": [{"text": reply}]},
    }


def inspect_sample(at, question, pick):
    content = [
        {"type": "image", "image": "attachment://0a"},
        {"type": "text", "text": f"Passage.\n{question.question}"},
    ]
    return {
        "id": at + 1,
        "epoch": 1,
        "input": [{"role": "user", "content": content}],
        "choices": TOOLS,
        "target": question.answer,
        "scores": {"choice": {"value": "C" if pick == question.answer else "I", "answer": pick}},
    }


EXAMPLE = f"{prompt(BANK[3])}\nAnswer: D\n\n"
LMMS = [lmms(at, each, f"{pick}.", exact_match=pick == each.answer) for at, each, pick in ASKED]
COMPASS = {
    str(at): {"origin_prompt": EXAMPLE + prompt(each), "prediction": pick, "gold": each.answer}
    for at, each, pick in ASKED
}
DISPLAY = [
    {"instance_id": f"id{at + 5}", "predicted_text": "?", "mapped_output": TOOLS["ABCD".index(pick)]}
    for at, _, pick in ASKED
]
INSTANCES = [helm_instance(at, each) for at, each, _ in ASKED]
VLMEVALKIT = [
    ["index", "video", "question", "candidates", "answer", "prediction"],
    *([at, f"{each.video_id}.mp4", each.question, str(TOOLS), TOOLS[at], pick] for at, each, pick in ASKED),
]
RUNS = {
    "lmms-eval by prompt": {
        "m/1_samples_t.jsonl": LMMS[::-1],
        "m/1_results.json": {"results": {"t": {"acc": 1}}},
        "submissions/t.json": {"2": "D"},
    },
    "lmms-eval by the id in its metric": {
        "s.jsonl": [
            {"doc_id": at, "filtered_resps": [pick], "t_score": {"question_id": each.question_id, "pred_answer": "D"}}
            for at, each, pick in ASKED
        ]
    },
    "lmms-eval with losses": {
        "s.jsonl": [
            lmms(at, each, [["0.2" if own == pick else "3.5", "False"] for own in "ABCD"]) for at, each, pick in ASKED
        ]
    },
    "lmms-eval in one document": {"t.json": {"args": {}, "logs": LMMS}},
    "OpenCompass": {
        "predictions/m/t.json": COMPASS,
        "results/m/t.json": {"accuracy": 50},
        "summary/summary.csv": "dataset,m\nt,50\n",
    },
    "OpenCompass in turns": {
        "t.json": {
            str(at): {
                "origin_prompt": [
                    {"role": "HUMAN", "prompt": EXAMPLE},
                    {"role": "BOT", "prompt": "D"},
                    {"role": "HUMAN", "prompt": prompt(each)},
                ],
                "prediction": f"ANSWER: {pick}",
            }
            for at, each, pick in ASKED
        }
    },
    "OpenCompass's details": {
        "t.json": {
            "accuracy": 50,
            "details": {"type": "GEN"}
            | {
                str(at): {"prompt": prompt(each), "pred": pick, "refr": each.answer, "is_correct": pick == each.answer}
                for at, each, pick in ASKED
            },
        }
    },
    "OpenCompass's lines": {"t.jsonl": [{"idx": row, **item} for row, item in COMPASS.items()]},
    "HELM's state, shuffled": {
        "scenario_state.json": {
            "adapter_spec": {},
            "request_states": [
                *(helm_state(*each, TOOLS[::-1]) for each in ASKED),
                helm_state(0, BANK[0], "D") | {"train_trial_index": 1},
            ],
        },
        "stats.json": [{"name": {"name": "exact_match"}}],
    },
    "HELM's display": {
        "display_predictions.json": DISPLAY,
        "instances.json": INSTANCES,
        "run_spec.json": {"name": "t"},
    },
    "VLMEvalKit": {"m_T.xlsx": VLMEVALKIT, "m_T_acc.csv": "split,Overall\nnone,0.5\n", "m_T_rating.json": {"all": 0.5}},
    "Inspect's JSON": {
        "t.json": {"status": "success", "eval": {}, "samples": [inspect_sample(*each) for each in ASKED]}
    },
}


@pytest.mark.parametrize("harness", RUNS)
def test_each_harness_gives_the_picks_whatever_its_numbering(read, warnings, harness):
    assert read(RUNS[harness]) == PICKS
    assert read(RUNS[harness], BANK[1:3]) == PICKS[1:3]
    assert not warnings


def test_a_leaderboard_takes_a_folder_from_each_harness(tmp_path, warnings):
    for at, files in enumerate(RUNS.values()):
        for name, content in files.items():
            save(tmp_path / f"model{at}" / name, content)
    archive(tmp_path / "inspected.eval", [inspect_sample(*each) for each in ASKED])
    board = read_leaderboard(tmp_path, BANK, warnings.append)
    assert [letters(each) for each in board.values()] == [PICKS] * (len(RUNS) + 1)
    assert "inspected" in board
    assert not warnings


def archive(path, samples, method=zipfile.ZIP_ZSTANDARD):
    with zipfile.ZipFile(path, "w", method) as log:
        log.writestr("_journal/start.json", "{}")
        for sample in samples:
            log.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample))
    return path


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("method", [zipfile.ZIP_ZSTANDARD, zipfile.ZIP_DEFLATED])
def test_inspects_archive_gives_the_last_run_of_the_first_epoch(tmp_path, method):
    samples = [inspect_sample(0, BANK[0], "D"), *(inspect_sample(*each) for each in ASKED)]
    path = archive(tmp_path / "t.eval", [*samples, inspect_sample(1, BANK[1], "A") | {"epoch": 2}], method)
    save(tmp_path / "logs.json", {"t.eval": {"status": "success"}})
    assert letters(read_predictions(path, BANK)) == letters(read_predictions(tmp_path, BANK)) == PICKS


@pytest.mark.parametrize("damage", [lambda data: data[:200], lambda data: data[:150] + b"\xff" * 40 + data[190:]])
def test_a_damaged_archive_is_named(tmp_path, damage):
    path = archive(tmp_path / "t.eval", [inspect_sample(*each) for each in ASKED])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InvalidInputError, match=r"t\.eval"):
        read_predictions(path, BANK)


@pytest.mark.parametrize(
    ("metrics", "pick"),
    [(["acc"], "A"), (["acc", "acc_norm"], "A"), (["acc_norm"], "C"), (["acc_bytes"], "C"), (["acc_mutual_info"], "D")],
)
def test_likelihoods_are_weighed_as_the_log_scores_them(read, metrics, pick):
    values = [-4, -7, -9, -8] + ([-4, -7, -9, -20] if "acc_mutual_info" in metrics else [])
    sample = {
        "doc_id": 0,
        "doc": {"id": "2"},
        "arguments": {f"gen_args_{at}": {"arg_0": "?", "arg_1": f" {TOOLS[at % 4]}"} for at in range(len(values))},
        "filtered_resps": [[str(value), "False"] for value in values],
    }
    assert read({"s.jsonl": [sample | dict.fromkeys(metrics, float(pick == "A"))]})[0] == pick


def test_a_worked_example_is_not_the_question_that_was_asked(read):
    assert read({"t.json": {"0": COMPASS["0"]}}, BANK[2:]) == "--"


def test_a_log_is_known_though_its_first_row_lacks_the_prompt(read):
    assert read({"t.json": COMPASS | {"0": {"prediction": "A"}}}) == "-" + PICKS[1:]


def test_a_letter_follows_the_order_in_the_prompt(read, warnings):
    sample = lmms(0, BANK[0], "D") | {"input": prompt(BANK[0], TOOLS[::-1]), "target": "D", "exact_match": 1}
    assert read({"s.jsonl": [sample]}) == "A---"
    assert not warnings


@pytest.mark.parametrize(("listed", "pick"), [(TOOLS[::-1], "A"), (TOOLS[1:] + TOOLS[:1], "-")])
def test_a_shuffled_document_counts_only_in_the_order_of_its_prompt(read, listed, pick):
    doc = {"question": BANK[0].question, **{f"choice{at}": text for at, text in enumerate(TOOLS[::-1], 1)}}
    arguments = {"gen_args_0": {"arg_0": prompt(BANK[0], listed)}}
    assert read({"s.jsonl": [{"doc_id": 0, "doc": doc, "arguments": arguments, "filtered_resps": ["D"]}]})[0] == pick


@pytest.mark.parametrize(
    "quotes",
    [lambda each: {"options": list(each.options)}, lambda each: {"video": f"clips/{each.video_id}.mp4"}],
    ids=["options", "video"],
)
def test_row_numbers_do_not_pass_for_the_ids_of_questions_with_one_wording(read, warnings, quotes):
    bank = [
        Question(question_id=str(at + 1), question="What falls?", options=[*TOOLS[:3], f"box {at}"], video_id=f"v{at}")
        for at in range(4)
    ]
    rows = [{"index": at, "question": "What falls?", "prediction": PICKS[at], **quotes(bank[at])} for at in range(4)]
    assert read({"p.json": rows}, bank) == PICKS
    assert read({"p.json": rows}, bank[1:3]) == PICKS[1:3]
    assert not warnings


def test_a_video_may_be_quoted_by_any_of_the_banks_names_for_it(read):
    bank = [
        Question(
            question_id=f"q{at}",
            question="What falls?",
            options=TOOLS,
            video_id=f"00{at}",
            extra_json=json.dumps({"videoID": f"Xy{at}"}),
        )
        for at in (1, 2)
    ]
    for names in (["Xy2", "Xy1"], [2, 1]):
        rows = [{"index": at, "video": names[at], "question": "What falls?", "prediction": "CD"[at]} for at in range(2)]
        assert read({"p.json": rows}, bank) == "DC"


def test_twins_on_other_videos_are_told_apart_or_left_unanswered(read):
    twins = [
        Question(question_id=f"t{at}", question="What falls?", options=TOOLS, video_id=f"v{at}") for at in range(3)
    ]
    samples = [lmms(at, each, "ABC"[at]) for at, each in enumerate(twins)]
    assert read({"s.jsonl": samples[::-1]}, twins) == "ABC"
    assert read({"s.jsonl": samples}, twins[1:]) == "--"
    named = [each | {"accuracy": {"video_id": f"v{at}"}} for at, each in enumerate(samples)]
    assert read({"s.jsonl": named}, twins[1:]) == "BC"
    first = [lmms(0, BANK[0], "A"), lmms(1, BANK[1], "B"), lmms(2, twins[0], "D")]
    assert read({"s.jsonl": first}, [*BANK[:2], *twins]) == "ABD--"
    whole = [lmms(at, each, "A") for at, each in enumerate([*BANK[:2], *twins])]
    assert read({"s.jsonl": whole}, [*twins[::-1], BANK[1], BANK[0]]) == "---AA"


def test_a_prompt_that_was_saved_again_still_quotes_its_question(read):
    bank = [Question(question_id="q", question="What is on Jos\u00e9's shelf?", options=TOOLS)]
    saved = prompt(bank[0]).replace("\u00e9'", "e\u0301\u2019")
    assert read({"s.jsonl": [lmms(0, bank[0], "B") | {"input": saved}]}, bank) == "B"


@pytest.mark.parametrize("letter", ["x", "😀"])
def test_a_failed_call_and_a_reply_that_a_spreadsheet_cut_are_no_answer(tmp_path, warnings, letter):
    start = "The answer is B. Or is it? "
    cut = start + letter * ((32_767 - len(start)) // (len(letter.encode("utf-16-le")) // 2))
    replies = [
        cut,
        "Failed to obtain answer via API.",
        "[LMMS_EVAL_REQUEST_FAILED after 5 retries] Answer: A",
        cut[:9000],
    ]
    rows = [[each.question_id, reply] for each, reply in zip(BANK, replies, strict=True)]
    recording = read_predictions(save(tmp_path / "m.xlsx", [["index", "prediction"], *rows]), BANK)
    assert [bool(each.WhichOneof("value")) for each in recording] == [False, False, False, True]
    require_fit_all({"m": recording}, BANK, warnings.append, warn_only=True)
    assert "cut at 32,767" in "".join(warnings)
    assert "call failed, and count as no answer: m (2)" in "".join(warnings)


def grouped(part, ids):
    """Two videos with two questions each."""
    return {f"v{video}": [{"id": ids(video, at), **part(2 * video + at)} for at in range(2)] for video in range(2)}


@pytest.mark.parametrize("ids", [lambda video, at: f"q{2 * video + at}", lambda _, at: at], ids=["own", "repeated"])
@pytest.mark.parametrize(
    "layout",
    [
        lambda groups: groups,
        lambda groups: {"results": groups},
        lambda groups: [{"video_id": video, "duration": "short", "questions": own} for video, own in groups.items()],
        lambda groups: {video: {"action": own, "speed": []} for video, own in groups.items()},
        lambda groups: {video: {str(each["id"]): each["response"] for each in own} for video, own in groups.items()},
        lambda groups: {
            video: {str(each["id"]): {"pred": each["response"]} for each in own} for video, own in groups.items()
        },
    ],
)
def test_predictions_may_be_grouped_as_the_bank_is(tmp_path, read, ids, layout):
    questions = grouped(lambda at: {"question": f"Shelf {at}?", "options": TOOLS, "answer": "A"}, ids)
    bank = read_bank(
        save(tmp_path / "bank.json", [{"video_id": video, "questions": own} for video, own in questions.items()])
    )
    files = {"p.json": layout(grouped(lambda at: {"response": PICKS[at]}, ids))}
    assert read(files, bank) == PICKS
    assert read(files, bank[1:2]) == PICKS[1]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"s.jsonl": [LMMS[0], {"id": 1}]}, "sample 2: it is not a sample"),
        ({"s.jsonl": [lmms(0, BANK[0], [["1", "x"], ["2", "x"]], acc_norm=1)]}, "leaves out the choices"),
        (
            {"s.json": {"adapter_spec": {}, "request_states": [{"instance": {}, "reference_index": 0}]}},
            "helm-summarize",
        ),
        ({"s.json": {"adapter_spec": {}, "request_states": [1]}}, "must be an object"),
    ],
)
def test_a_log_that_cannot_be_read_says_why(read, files, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(files)
