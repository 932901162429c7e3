"""ReadDocument, CheckBank and "latest" give a caller with only stubs what the commands print and write."""

import json

import grpc
import pytest

from hardbank.shared.access.least_roles import LEAST_ROLES
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1 import comparison_pb2, review_pb2
from hardbank.v1 import orchestrator_pb2 as pb
from hardbank.v1 import verdict_store_pb2 as store
from hardbank.v1.materials_pb2 import UploadMaterialsRequest
from tests.support import banks

LATEST = {"campaign_id": "latest"}


def pieces(stubs, **document):
    return [each.text for each in stubs.orchestrator.ReadDocument(pb.ReadDocumentRequest(**document))]


def text(stubs, **document):
    return "".join(pieces(stubs, **document))


def refusal(call, *arguments, **options):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments, **options)
    return from_rpc_error(raised.value).reason


def check(stubs, questions, **first):
    requests = [pb.CheckBankRequest(questions=questions[:2], **first), pb.CheckBankRequest(questions=questions[2:])]
    return list(stubs.orchestrator.CheckBank(iter(requests)))


@pytest.fixture
def printed(hardbank, server):
    return lambda *words, **options: json.loads(hardbank(*words, "--json", "--server", server, **options).stdout)


@pytest.mark.slow
def test_a_hardenings_documents_are_the_commands_files_and_output(stubs, printed, hardbank, agent, client):
    records = [each | {"note": "café 视频"} for each in banks.plain(8)][::-1]
    bank = banks.write(hardbank.folder / "bank.json", records)
    report = printed("run", bank, "--solver", agent.url, "--rounds", 1, "--fresh", "--out", "out")
    assert 0 < report["kept"] < 8
    for kind, name in {
        "report": "report.json",
        "verdicts": "verdicts.jsonl",
        "final_bank": "accepted_questions_final.json",
    }.items():
        assert text(stubs, **{kind: LATEST}).encode() == (hardbank.folder / "out" / name).read_bytes()

    question_id = records[0]["question_id"]
    review_id = client.reviews.request(question_id, "Is the key right?", campaign_id="latest").review_id
    for document, words in [
        ({"explanation": LATEST | {"question_id": question_id}}, ["explain", "latest", question_id]),
        ({"reviews": LATEST}, ["review", "list", "--campaign", "latest"]),
        ({"review": {"review_id": review_id}}, ["review", "show", review_id]),
    ]:
        assert json.loads(text(stubs, **document)) == printed(*words) != []

    published = stubs.verdict_store.GetBank(store.GetBankRequest(bank_id="latest")).bank
    assert published.bank_id == report["provenance"]["output_bank"]["bank_id"]
    assert stubs.review.CountReviews(review_pb2.CountReviewsRequest(**LATEST)).counts
    assert refusal(stubs.orchestrator.DeleteCampaign, pb.DeleteCampaignRequest(**LATEST)) == "NO_SUCH_CAMPAIGN"
    moving = pb.CreateCampaignRequest(harden={"bank_id": "latest", "solver": {"spec": agent.url}})
    assert refusal(stubs.orchestrator.CreateCampaign, moving) == "NO_SUCH_BANK"


@pytest.mark.slow
def test_an_evaluations_documents_are_what_the_commands_print(stubs, printed, tmp_path, agent, client):
    bank, target = banks.write(tmp_path / "bank.json", banks.plain(6)), tmp_path.name
    first, second = (client.evaluate(bank, target=target, solver=agent.url).campaign.campaign_id for _ in range(2))
    for document, words in [
        ({"report": LATEST}, ["campaign", "show", second]),
        ({"analysis": LATEST}, ["analysis", "show", second]),
        ({"comparison": LATEST}, ["compare", "latest"]),
        ({"history": {"target": target}}, ["history", target]),
    ]:
        assert json.loads(text(stubs, **document)) == printed(*words)

    backwards = comparison_pb2.GetComparisonRequest(campaign_id=first, baseline_campaign_id="latest")
    assert stubs.comparison.GetComparison(backwards).comparison.baseline_campaign_id == second
    assert refusal(text, stubs, final_bank=LATEST) == refusal(text, stubs, verdicts=LATEST) == "NO_DOCUMENT"
    assert refusal(stubs.verdict_store.GetBank, store.GetBankRequest(bank_id="latest")) == "NO_BANK_YET"


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ({}, "NO_DOCUMENT"),
        ({"verdicts": {"campaign_id": "c-0"}}, "NO_SUCH_CAMPAIGN"),
        ({"reviews": {"campaign_id": "c-0"}}, "NO_SUCH_CAMPAIGN"),
        ({"history": {"target": "mistyped"}}, "NO_SUCH_TARGET"),
    ],
)
def test_a_mistake_is_no_empty_document(stubs, document, reason):
    assert refusal(text, stubs, **document) == reason


def test_a_document_needs_no_lower_role_than_the_rpc_that_gives_its_facts():
    roles = {method.partition("/")[2] + "Request": role for method, role in LEAST_ROLES.items()}
    needed = {roles[field.message_type.name] for field in pb.ReadDocumentRequest.DESCRIPTOR.fields}
    assert needed == {roles["ReadDocumentRequest"]}


def test_a_document_beyond_the_message_limit_comes_in_pieces(stubs, harden):
    records = [each | {"task_type": "other", "note": "视" * 30_000} for each in banks.plain(61)]
    records[0]["task_type"] = "gated"
    hardened = harden(records, task_types=["gated"], keep_ungated=True, rounds=1)
    sent = "".join(pieces(stubs, final_bank={"campaign_id": hardened.id}))
    assert len(sent.encode()) > 4 * 2**20
    assert [each["question_id"] for each in json.loads(sent)] == [each.question_id for each in hardened.final]


def test_a_check_finds_what_the_command_finds_and_stores_nothing(stubs, printed, hardbank, client):
    colours = {"options": ["red", "green", "blue"], "answer": "A", "video_id": "v1"}
    questions = [
        colours | {"question_id": "fine", "question": "What colour is the cup that she washes in the old sink?"},
        colours | {"question": "What colour is the cup that she washes in the old sink?", "answer": "B"},
        colours | {"question": "What colour is the cup that she washes in the old sink now?"},
        colours | {"question_id": "fine", "question": "Which id is this?"},
        colours | {"question": "Which key is withheld?", "answer": ""},
        colours | {"question": "Which key is far off?", "answer": "F"},
        colours | {"question": "Which key comes twice?", "options": ["red", "red", "blue"]},
        colours | {"question": "Which other comes twice?", "options": ["red", "blue", "blue"]},
        colours | {"question": "Which video is lost?", "video_id": "v2"},
        colours | {"question": "Which is before?", "mirror": {"question": "After?", **colours}},
    ]
    del questions[-1]["mirror"]["video_id"]
    cues = [{"start": 0, "end": 4, "text": "She washes a red cup."}]
    folder = banks.write(hardbank.folder / "materials" / "v1.json", cues).parent
    bank = banks.write(hardbank.folder / "bank.json", questions)
    expected = json.loads(hardbank("bank", "check", bank, "--materials", folder, "--json", expect=2).stdout)
    assert len(expected["kinds"]) == 9 and not (hardbank.folder / ".hardbank").exists()
    uploaded = stubs.materials.UploadMaterials(iter([UploadMaterialsRequest(video_id="v1", cues=cues)]))
    stored = list(client.banks())

    [found] = check(stubs, questions, material_set_id=uploaded.material_set_id)

    fields = ("severity", "kind", "row", "question_id")
    assert [
        (*(getattr(each, name) for name in fields), each.message.replace(uploaded.material_set_id, str(folder)))
        for each in found.problems
    ] == [(*(each[name] for name in fields), each["message"]) for each in expected["problems"]]
    assert {each.name: each.accuracy.value for each in found.shortcuts.shortcuts} == {
        name: rule["accuracy"] for name, rule in expected["shortcuts"]["rules"].items()
    }
    assert not found.ok and list(client.banks()) == stored
    assert check(stubs, questions[:3])[0].ok


def test_a_check_goes_on_past_bad_rows_and_refuses_an_empty_bank(stubs):
    responses = check(stubs, [{"question": " "}] * 2500)
    assert len(responses) > 1 and not responses[0].ok
    assert [(each.kind, each.row) for response in responses for each in response.problems] == [
        ("bad_row", row) for row in range(1, 2501)
    ]
    assert refusal(check, stubs, []) == "EMPTY_BANK"
