"""What changed between two stored banks, through real gRPC."""

import random

import grpc
import pytest

from hardbank.clients.banks import diffs
from hardbank.v1 import verdict_store_pb2 as pb
from hardbank.v1.question_pb2 import Question

KINDS = {
    "removed": pb.BANK_CHANGE_KIND_REMOVED,
    "added": pb.BANK_CHANGE_KIND_ADDED,
    "edited": pb.BANK_CHANGE_KIND_EDITED,
}


def question(name, wording, option="red", **fields):
    return Question(question_id=name, question=wording, options=[option, "green"], **{"answer": "A"} | fields)


def stored(stubs, questions):
    return stubs.verdict_store.UploadBank(
        iter([pb.UploadBankRequest(name="changing", questions=questions)])
    ).bank.bank_id


def changes(stubs, old, new, **asked):
    """Each change's kind and two ids, from every page, and the counts."""
    request = pb.ListBankChangesRequest(old_bank_id=stored(stubs, old), new_bank_id=stored(stubs, new), **asked)
    listed = []
    while True:
        page = stubs.verdict_store.ListBankChanges(request)
        listed += [(each.kind, each.before.question_id, each.after.question_id) for each in page.changes]
        if not page.next_page_token:
            return listed, [page.removed_count, page.added_count, page.edited_count, page.unchanged_count]
        request.page_token = page.next_page_token


def test_changes_are_paired_counted_and_paged(stubs):
    old = [
        question("key", "Which key?"),
        question("worded", "Which wording?", "tan"),
        question("offered", "Which options?", "pink"),
        question("resaved", "Which\r\nfile? ", extra_json='{"year": 7}'),
        question("gone", "Which was written?", "teal"),
    ]
    new = [
        question("written", "Which was written?", "teal", written_by="local"),
        question("resaved", "Which\nfile?", extra_json='{"year": "7", "note": null}'),
        question("offered 2", "Which options, then?", "pink"),
        question("worded 2", "Which wording?", "beige"),
        question("key", "Which key?", answer="B"),
    ]
    removed, added, edited = KINDS.values()
    edits = [(edited, "key", "key"), (edited, "worded", "worded 2"), (edited, "offered", "offered 2")]
    everything = [(removed, "gone", ""), (added, "", "written"), *edits]
    assert changes(stubs, old, new, page_size=2) == (everything, [1, 1, 3, 1])
    assert changes(stubs, old, new, kind=edited, page_size=1) == (edits, [1, 1, 3, 1])
    assert changes(stubs, old, old) == ([], [0, 0, 0, 5])
    with pytest.raises(grpc.RpcError, match='no bank "b-0"'):
        stubs.verdict_store.ListBankChanges(
            pb.ListBankChangesRequest(old_bank_id=stored(stubs, old), new_bank_id="b-0")
        )


def test_stored_banks_differ_just_as_their_files_do(stubs):
    """Wordings and options come from small sets, so that many could pair with several."""
    draw = random.Random(0).randrange
    old, new = (
        [
            question(f"q{number}", f"Which {draw(60)}?", f"red {draw(60)}", video_id=f"v{draw(2)}")
            for number in range(start, start + 100)
        ]
        for start in (0, 80)
    )
    new[:20] = [Question.FromString(each.SerializeToString()) for each in old[80:]]
    changed = [{"clip": {}}, {"evidence": [{"end": 1}]}, {"mirror": {"answer": "B"}}, {"source_nodes": ["n1"]}]
    changed += [{"extra_json": '{"year": 0}'}, {"family": "a"}, {"task_type": " "}, {"extra_json": "{}"}]
    for each, fields in zip(new, changed, strict=False):
        each.MergeFrom(Question(**fields))
    expected = diffs.diff(old, new)
    listed, counts = changes(stubs, old, new)
    assert counts == [expected.removed_count, expected.added_count, expected.edited_count, expected.unchanged_count]
    assert counts[2] > 30 and counts[3] == 14
    assert set(listed) == {(each.kind, each.before.question_id, each.after.question_id) for each in expected.changes}
