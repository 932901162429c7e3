"""Images through the real services: what each participant is shown, and what happens when it cannot be."""

import base64
import re
import uuid
from itertools import pairwise

import pytest

from hardbank.clients.sdk import InvalidInputError, NotFoundError, running_solver
from hardbank.shared.domain.questions import LETTERS
from hardbank.v1.question_pb2 import Image, Question
from hardbank.v1.verdict_store_pb2 import UploadBankRequest, UploadImagesRequest
from tests.support import scripts
from tests.support.pictures import b64, picture, save_files

CUP, PAN, LID, JUG = (picture(seed, kind) for seed, kind in enumerate(("png", "jpeg", "png", "webp"), 10))


def asked(name, *files, **changes):
    record = {"id": name, "question": f"What is it? {uuid.uuid4().hex}", "options": ["a", "b", "c", "d"], "answer": "B"}
    return record | {"image": list(map(b64, files))} | changes


def which(name):
    """Each option is an image, and the pan is right."""
    return asked(name, LID, options=list(map(b64, (CUP, PAN, JUG))))


def files_of(request):
    return [base64.b64decode(image["data"]) for image in request.get("images", ())]


def test_an_agent_gets_the_bytes_in_every_order_and_none_when_blind(harden, agent):
    def finds_the_pan(request):
        if request["view"] == "blind":
            return "<image 3>"  # The key's own text in the bank, which must not follow the key around.
        return LETTERS[request["options"].index(f"<image {files_of(request).index(PAN) + 1}>")]

    agent.script = finds_the_pan

    run = harden([which("q")], preset="strict", checker="none", rounds=1)

    assert run.counts == {"filtered_too_easy": 1}
    blind, full = ([each for each in agent.requests if each["view"] == view] for view in ("blind", "full"))
    assert blind
    assert not any("images" in each for each in blind)
    assert [image["media_type"] for image in full[0]["images"]] == [
        "image/png",
        "image/png",
        "image/jpeg",
        "image/webp",
    ]
    assert {tuple(each["options"]) for each in agent.requests} == {("<image 2>", "<image 3>", "<image 4>")}
    assert len({tuple(files_of(each)) for each in full}) == len(full) > 1
    assert {files_of(each)[0] for each in full} == {LID}


@pytest.mark.parametrize("protocol", ["function", "grpc"])
def test_a_python_solver_gets_an_image_that_is_larger_than_a_default_message(harden, protocol):
    large, seen = picture(1, "bmp", (1300, 1200)), []

    def solve(request):
        seen.extend((image.media_type, image.data == large) for image in request.images)
        return "B"

    with running_solver(solve, protocol="grpc") as address:
        run = harden([asked("q", large)], solver=address if protocol == "grpc" else solve, rounds=1)

    assert (run.counts, seen) == ({"filtered_too_easy": 1}, [("image/bmp", True)])


def test_a_question_is_not_asked_without_its_image_and_is_asked_afresh_with_another(harden, agent, tmp_path):
    records = [asked(name, image=f"{name}.png") for name in ("here", "gone", "cut")]
    options = {"rounds": 1, "solver_revision": "1", "materials": tmp_path / "pictures"}
    save_files(tmp_path / "pictures", {"here.png": CUP, "cut.png": LID[:-30]})

    run = harden(records, preset="strict", checker="none", **options)

    assert run.counts == {"passed": 1, "undecided": 2}
    assert 'its image "gone.png" cannot be shown: there is no such file' in run.entries["gone"].verdict.reason
    assert "damaged" in run.entries["cut"].verdict.reason
    assert {each["question"] for each in agent.requests} == {records[0]["question"]}
    for file, calls in ((CUP, 0), (LID, 1)):
        agent.requests.clear()
        save_files(tmp_path / "pictures", {"here.png": file})
        harden(records[:1], **options)
        assert len(agent.requests) == calls


def test_a_model_its_checker_its_writer_and_the_critic_see_the_images_in_their_places(modelled):
    def solver(request):
        mirrored = "after" in request.text
        right = re.search(rf"^(\w)\. {'c' if mirrored else 'b'}$", request.text, re.MULTILINE)[1]
        wrong = re.search(rf"^(\w)\. {'d' if mirrored else 'a'}$", request.text, re.MULTILINE)[1]
        return {"right_options": [right]} if request.schema == "Check" else wrong if request.jpegs else {"answer": None}

    wording = "What comes before <image 2>, given <image 1>?"
    mirror = {"question": wording.replace("before", "after"), "answer": "C"}
    modelled.model.script = scripts.roles(solver=solver, mirror=lambda request: mirror)
    record = asked("q", CUP, PAN, JUG, question=wording, explanation="See <image 3>.")

    run = modelled.harden([record], solver="once", checker="agent", writer="agent", preset="strict")

    assert (run.counts, run.entries["q"].verdict.mirror_pick) == ({"passed": 1}, "d")
    seeing = [request for request in modelled.model.requests if request.jpegs]
    assert {each.schema for each in seeing} == {"Choice", "Check", "MirrorReply", "CriticReply"}
    assert {each.schema for each in modelled.model.requests if not each.jpegs} == {"Choice"}
    for request in seeing:
        assert request.jpegs == [PAN, CUP]
        assert [text[-9:] for text, part in pairwise(request.parts()) if isinstance(part, bytes)] == [
            "<image 2>",
            "<image 1>",
        ]
    assert any(each.jpegs for each in modelled.model.preflights)


def test_the_exploring_agent_keeps_the_questions_image_at_every_step(modelled):
    modelled.timeline()
    modelled.model.script = lambda request: (
        scripts.act(request, "answer", option="B") if request.step else scripts.act(request, "overview")
    )

    assert modelled.harden([asked("q", CUP, video_id="v1")]).counts == {"filtered_too_easy": 1}
    assert [request.jpegs for request in modelled.model.requests] == [[CUP], [CUP]]


def test_an_option_that_a_reviewer_drops_takes_its_image_with_it(harden, agent, client):
    agent.script = lambda request: (
        {"answer": []}
        if request["view"] == "evidence"
        else None
        if request["view"] == "blind"
        else LETTERS[files_of(request).index(JUG) - 1]
    )
    run = harden([which("q")], preset="strict", checker=agent.url, rounds=1)
    (review,) = client.reviews.list(campaign_id=run.id)
    edit = Question(question="Which?", options=["<image 3>", "<image 9>"], answer="A")
    with pytest.raises(InvalidInputError, match="no image 9"):
        client.reviews.complete(review.review_id, "modify", question=edit)

    edit.options[1] = "<image 4>"
    new = client.reviews.complete(review.review_id, "modify", question=edit).decision.question

    assert (list(new.options), list(map(client.image, new.images))) == (["<image 2>", "<image 3>"], [LID, PAN, JUG])


def test_the_store_takes_only_whole_images_and_a_question_only_references(client):
    store = client.stubs.verdict_store
    (image,) = store.UploadImages(UploadImagesRequest(files=[PAN])).images
    assert (image.media_type, client.image(image)) == ("image/jpeg", PAN)
    with pytest.raises(InvalidInputError, match="file 2 cannot be stored"):
        store.UploadImages(UploadImagesRequest(files=[PAN, b"<svg onload='alert(1)'/>"]))
    with pytest.raises(NotFoundError):
        client.image(Image(sha256="0" * 64))
    for bad in (Image(data=PAN), Image(sha256="../x", media_type="image/png"), Image(sha256=image.sha256)):
        with pytest.raises(InvalidInputError, match="UploadImages"):
            store.UploadBank(iter([UploadBankRequest(name="b", questions=[Question(question="Which?", images=[bad])])]))


def test_a_model_with_no_vision_is_refused_before_any_call_unless_told_to_go_on(modelled):
    for roles in ({"solver": "blind"}, {"solver": "local"}, {"solver": "once", "checker": "blind", "preset": "strict"}):
        with pytest.raises(InvalidInputError, match=r"cannot see the images of 1 question.*--ask-anyway"):
            modelled.harden([asked("q", CUP)], **roles)
    assert modelled.model.requests == modelled.model.preflights == []

    run = modelled.harden([asked("q", CUP)], solver="blind", ask_anyway=True)

    assert [request.jpegs for request in modelled.model.requests] == [[]]
    assert any("cannot see the images" in warning for warning in run.campaign.warnings)


def test_going_on_without_other_things_does_not_excuse_one_lost_image(modelled):
    run = modelled.harden([asked("whole", CUP), asked("cut", LID[:-30])], solver="once", ask_anyway=True)

    assert run.counts == {"passed": 1, "undecided": 1}
    assert [request.jpegs for request in modelled.model.requests] == [[CUP]]
