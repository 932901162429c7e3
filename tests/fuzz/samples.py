"""Small valid inputs in each format, as (name, content). They are model-written."""

import base64
import csv
import gzip
import io
import json
import zipfile
from functools import cache

import openpyxl
import pyarrow.parquet
from PIL import Image

from hardbank.services.mirror_gen.model.replies import CriticReply

OPTIONS = ["opens the fridge", "washes a cup", "E. coli"]
SHEET = "xl/worksheets/sheet1.xml"
NEXT_FILE = b"\n==> "
_IDS = ("q1", "q2", "q3")


def banks():
    Image.new("RGB", (2, 2)).save(png := io.BytesIO(), "PNG")
    image = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    flat = [
        {"id": name, "video": "v", "question": f"What {name}?", "a0": "x", "a1": "=y", "answer": "B", "start": "0:01"}
        | {"end": 2.5, "context": "[00:01] Some words.", "type": "T"}
        for name in _IDS
    ]
    listed = [{"question": f"Who {name}?", "choices": ["A. x", "B. y"], "answer": 0, "image": image} for name in _IDS]
    rich = {"question_id": "q1", "video_id": "v", "question": "Before?", "options": OPTIONS, "answer": "A"} | {
        "clip": {"start": 1, "end": 2},
        "evidence": [{"start": 1, "end": 2, "text": "t"}],
        "source_nodes": ["n1"],
        "mirror": {"question": "After?", "options": OPTIONS, "answer": "B"},
        **dict.fromkeys(("task_type", "family", "skill_target", "sub_pattern", "difficulty"), "x"),
    }
    documents = [
        listed,
        [rich],
        {"v": {"video": "v.mp4", "questions": [{"qid": 1, "q": "Why?\nA. x\nB. y", "answer": "(A)"}]}},
        {"q1": {"question": "Why?", "choices": {"label": ["A", "B"], "text": ["x", "y"]}, "answerKey": "A"}},
        {"examples": [{"input": "Why?", "target_scores": {"x": 1, "y": 0}}]},
        {"question": ["Why?", "How?"], "options": [["x", "y"], "['x' 'y']"], "answer": ["x", "y"]},
        [{"question": "Why?", "choices": each, "answer": "A"} for each in ("x; y", "A. x\nB. y", {"A": "x", "B": "y"})],
        {"columns": ["question", "correct_answer", "distractor1"], "data": [["Why?", "x", "y"]]},
    ]
    bare = b'"Why, then?",x,y,z,w,A\r\nHow is it?,x,y,z,w,B\r\n'
    spans = {"v": {"location": {"1": [[1, 2]]}}}
    return [
        *_in_each_format(flat),
        *(("f.json", _json(each)) for each in documents),
        ("f.csv", bare),
        (
            "f.zip:several",
            _several(
                {"a/f.csv": _table(flat), "g.json": _json([rich | {"question_id": "v_1"}]), "spans.json": _json(spans)}
            ),
        ),
    ]


def predictions():
    flat = [{"question_id": name, "prediction": said} for name, said in zip(_IDS, ("A", "Answer: B", "2"), strict=True)]
    wide = [{"question_id": name, "first": "A", "second": "B"} for name in _IDS]
    long = [{"id": name, "model": model, "pred": 1, "correct": True} for name in _IDS for model in "xy"]
    doc = {"id": "q1", "question": "What 1?", "options": OPTIONS, "answer": "A"}
    requests = {f"gen_args_{at}": {"arg_0": "What 1?\nA. x\nB. y", "arg_1": f" {at}"} for at in range(2)}
    lm_eval = {"doc_id": 0, "doc": doc, "arguments": requests, "filtered_resps": [[-1, 0], [-2, 0]], "acc_norm": 1}
    sample = {"id": "q1", "input": [{"role": "user", "content": "What 1?"}], "choices": OPTIONS, "target": "A"} | {
        "output": {"choices": [{"message": {"content": [{"type": "text", "text": "ANSWER: B"}]}}]},
        "scores": {"choice": {"value": "I", "answer": "B"}},
    }
    references = [{"output": {"text": option}, "tags": ["correct"]} for option in OPTIONS]
    state = {"instance": {"id": "id1", "input": {"text": "What 1?"}, "references": references}} | {
        "output_mapping": dict(zip("ABC", OPTIONS, strict=True)),
        "result": {"completions": [{"text": " A"}]},
    }
    shown, instances = _json([{"instance_id": "id1", "predicted_text": "A"}]), _json([state["instance"]])
    documents = [
        {"q1": "A", "q2": 1, "q3": {"prediction": "C"}},
        {"x": {"q1": "A", "q2": "B"}, "y": {"q1": "B", "q2": "B"}},
        [{"video_id": "v", "questions": [doc | {"response": "B"}]}],
        [lm_eval],
        {"eval": {}, "status": "success", "samples": [sample]},
        {"adapter_spec": {}, "request_states": [state]},
        [{"instance_id": "q1", "predicted_text": "A", "stats": {"exact_match": 1}}],
        {"0": {"origin_prompt": [{"role": "HUMAN", "prompt": "What 1?"}], "prediction": "A", "gold": "A"}},
    ]
    return [
        *_in_each_format(flat),
        *(("f.json", _json(each)) for each in documents),
        ("f.csv", _table(wide)),
        ("f.jsonl", _lines(long)),
        ("f.eval:samples/1.json", _json(sample)),
        ("f.eval", _zip("samples/1.json", _json(sample))),
        ("f.zip:several", _several({"x/1.json": _json(flat[:1]), "x/2.csv": _table(flat[1:]), "y.json": _json(flat)})),
        ("f.zip:several", _several({"x/display_predictions.json": shown, "x/instances.json": instances})),
    ]


def subtitles():
    srt = "1\n00:00:01,000 --> 00:00:02,000\n<i>Zażółć</i> {\\an8}it\n\n2\n00:00:02,000 --> 00:00:03,500\n- a &amp; b\n"
    vtt = "WEBVTT\n\nNOTE x\n\nname\n00:01.000 --> 00:02.000 align:start\n<v Ann>One <00:01.500><c>two</c>\n"
    documents = [
        {"0": "One.", "1.5": "Two."},
        [{"id": "a", "text": "All.", "children": [{"start": 0, "end": "0:02", "text": "One.", "speaker": "Ann"}]}],
        {"segments": [{"start": 0, "duration": 1, "text": "One."}, {"timestamp": [1, None], "text": "Two."}]},
    ]
    return [
        *(("v.srt", srt.encode(encoding)) for encoding in ("utf-8", "utf-16", "cp1250")),
        ("v.zip:v.srt", srt.encode()),
        ("v.vtt", vtt.encode()),
        ("v.zip:several", _several({"v.en.srt": srt.encode(), "v/v.vtt": vtt.encode(), "v.info.json": b"{}"})),
        *(("v.json", _json(each)) for each in documents),
    ]


def replies():
    call = {"id": "1", "function": {"name": "answer", "arguments": '{"option": "B"}'}}
    message = {"content": [{"type": "text", "text": "B"}], "tool_calls": [call], "reasoning": "So."}
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 2}}
    texts = [
        "Not A. The answer is (B), because **it** runs.\nQuestion: next?",
        "<think>Maybe A.</think>\n<answer>B. washes a cup</answer><|im_end|>",
        "<|channel|>analysis<|message|>Hmm.<|end|><|channel|>final<|message|>\\boxed{\\text{C}}",
        "<|user|>Why?<|assistant|>## Thinking\nIt is so.\n## Answer\nA or B? Wait, B is correct.",
        "[Reasoning] 因为如此。\n[Answer] 答案是B，故选B。",
        '```json\n{"reason": "It is {so}.", "answer": "B"}\n```',
        '{\'reason\': "a "b" c", // so\n answer: [B, {x: (1, 2)}], /* c */',
        json.dumps({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}),
        json.dumps({"answer": ["A", "washes a cup"], "reply": "So.", "usage": {"input_tokens": 1}}),
        json.dumps({"error": {"message": "Unsupported parameter: 'temperature'", "param": "temperature", "code": 400}}),
    ]
    typed = {
        "action": {"action": "look", "arguments": {"start": 0, "end": 1.5, "count": None}},
        "mirror": {"question": "After?", "answer": "B", "evidence": [{"node": "n1"}], "request_human_review": True},
        "critique": {name: {"problems": ["x"], "score": 0.5} for name in CriticReply.model_fields},
    }
    return [*(("", text.encode()) for text in texts), *((name, _json(each)) for name, each in typed.items())]


def as_parquet(content):
    """The records of a JSON list. Anything else stays as it is."""
    try:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(json.loads(content)), file := io.BytesIO())
    except (pyarrow.ArrowException, ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError):
        return content
    return file.getvalue()


@cache
def workbook_parts():
    with zipfile.ZipFile(io.BytesIO(_workbook([{}]))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _in_each_format(records):
    rows = (records[0], *(record.values() for record in records))
    cells = ("".join(f'<c t="inlineStr"><is><t>{cell}</t></is></c>' for cell in row) for row in rows)
    sheet = (
        '<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>'
        + "".join(f'<row r="{number}">{row}</row>' for number, row in enumerate(cells, 1))
        + '<row r="9"><c r="C9"><v></v></c></row></sheetData>'
        + '<mergeCells><mergeCell ref="B2:B3"/></mergeCells></worksheet>'
    )
    return [
        ("f.json", _json(records)),
        ("f.jsonl", _lines(records)),
        ("f.csv", _table(records)),
        ("f.tsv", _table(records, "\t").decode().encode("utf-16")),
        ("f.parquet", as_parquet(_json(records))),
        ("f.parquet:records", _json(records)),
        ("f.xlsx", _workbook(records)),
        ("f.xlsx:sheet", sheet.encode()),
        ("f.zip", _zip("f.json", _json(records))),
        ("f.zip:a/f.csv", _table(records, ";")),
        ("f.json.gz", gzip.compress(_json(records), mtime=0)),
        ("f.csv.gz:f.csv", _table(records)),
    ]


def _json(document):
    return json.dumps(document).encode()


def _lines(records):
    return b"".join(_json(record) + b"\n" for record in records)


def _table(records, delimiter=","):
    csv.writer(file := io.StringIO(), delimiter=delimiter).writerows([records[0], *(row.values() for row in records)])
    return file.getvalue().encode()


def _workbook(records):
    workbook = openpyxl.Workbook()
    for row in (records[0], *(record.values() for record in records)):
        workbook.active.append([cell.lstrip("=") if isinstance(cell, str) else cell for cell in row])
    workbook.save(file := io.BytesIO())
    with zipfile.ZipFile(file) as saved:  # Its dates would make each run's bytes differ.
        parts = {name: saved.read(name) for name in saved.namelist() if name != "docProps/core.xml"}
    return _zipped(parts)


def _several(files):
    return NEXT_FILE.join(f"{name}\n".encode() + content for name, content in files.items())


def _zip(name, content):
    return _zipped({name: content})


def _zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()
