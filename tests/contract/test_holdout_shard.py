"""What AgentGate says of a held-out solver."""

import uuid

import grpc

from hardbank.shared.names import VERDICTS
from hardbank.v1.agent_gate_pb2 import JudgeShardRequest, JudgeShardResponse, Score, Shard
from hardbank.v1.agent_gate_pb2_grpc import AgentGateServiceStub
from hardbank.v1.verdict_pb2 import Entry
from tests.support import banks
from tests.support.agent import Raw


def test_it_gets_scores_and_older_callers_still_get_verdicts(server, agent):
    agent.script = lambda request: {"q2": None, "q3": Raw(400)}.get(request["question_id"], "A")
    entries = [Entry(question=question, round=1) for question in banks.messages(banks.plain(4))]
    shard = Shard(campaign_id=uuid.uuid4().hex, entries=entries, solver={"spec": agent.url}, holdout=True)

    whole = JudgeShardResponse()
    with grpc.insecure_channel(server) as channel:
        for response in AgentGateServiceStub(channel).JudgeShard(iter([JudgeShardRequest(shard=shard)])):
            whole.MergeFrom(response)

    assert {name: (Score.Name(score), VERDICTS[whole.verdicts[name]]) for name, score in whole.scores.items()} == {
        "q0": ("SCORE_RIGHT", "filtered_too_easy"),
        "q1": ("SCORE_WRONG", "passed"),
        "q2": ("SCORE_NO_ANSWER", "unanswered"),
        "q3": ("SCORE_ERROR", "undecided"),
    }
