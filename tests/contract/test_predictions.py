"""Storing recorded answers, and reading them back."""

import grpc
import pytest

from hardbank.shared.hashing import digest
from hardbank.v1.verdict_pb2 import Prediction
from hardbank.v1.verdict_store_pb2 import BatchGetPredictionsRequest, UploadPredictionsRequest


def upload(stubs, predictions):
    return stubs.verdict_store.UploadPredictions(
        iter([UploadPredictionsRequest(predictions=predictions)])
    ).predictions_id


def fetch(stubs, predictions_id, ids):
    request = BatchGetPredictionsRequest(predictions_id=predictions_id, question_ids=ids)
    return {each.question_id: each for each in stubs.verdict_store.BatchGetPredictions(request).predictions}


def test_predictions_come_back_whole_under_the_id_of_their_content(stubs):
    odd = [
        Prediction(question_id="a\0b", index=0),
        Prediction(question_id="a\1\1b", text=""),
        Prediction(question_id="{'\"?,%s\\}", numeral="2"),
        Prediction(question_id="NULL"),
        Prediction(question_id="题" * 256, text="é\0"),
    ]
    predictions = [*odd, *(Prediction(question_id=str(number), text="B") for number in range(2500))]
    by_id = {each.question_id: each for each in predictions}
    predictions_id = upload(stubs, [*predictions, odd[0]])
    assert predictions_id == "p-" + digest(by_id)[:20] == upload(stubs, predictions[::-1])
    asked = [*(each.question_id for each in odd), *map(str, range(990))]
    assert fetch(stubs, predictions_id, [*asked, "a", "NULL"]) == {name: by_id[name] for name in asked}
    assert fetch(stubs, predictions_id, []) == {}
    with pytest.raises(grpc.RpcError, match="there are no predictions"):
        fetch(stubs, "p-0", ["1"])


def test_two_answers_to_one_question_are_refused(stubs):
    with pytest.raises(grpc.RpcError, match="two different predictions"):
        upload(stubs, [Prediction(question_id="a", index=0), Prediction(question_id="a")])
