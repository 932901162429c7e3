"""The `local` checker. Unlike the `local` solver, it places the events on the timeline and reasons over their order."""

from typing import Self

from hardbank.services.agent_gate.solvers.base import Job, Solver, answered, no_answer, require_material
from hardbank.shared.hashing import digest
from hardbank.shared.rpc.peers import Peers
from hardbank.v1.mirror_gen_pb2 import DescribeWriterRequest, FindKeyRequest
from hardbank.v1.model_pb2 import ModelInfo
from hardbank.v1.question_pb2 import Question
from hardbank.v1.solver_pb2 import AnswerRequest
from hardbank.v1.verdict_pb2 import Attempt


class LocalChecker(Solver):
    def __init__(self, peers: Peers, rules: ModelInfo) -> None:
        self._mirror_gen = peers.mirror_gen
        current, *earlier = (digest("local checker", each) for each in (rules.fingerprint, *rules.earlier_fingerprints))
        self.info = ModelInfo(
            name="local", fingerprint=current, earlier_fingerprints=earlier, needs_materials=True, reusable=True
        )

    @classmethod
    async def open(cls, peers: Peers) -> Self:
        return cls(peers, (await peers.mirror_gen.DescribeWriter(DescribeWriterRequest())).writer)

    async def answer(self, request: AnswerRequest, job: Job) -> Attempt:
        require_material(request, job)
        if not request.video_id:
            return no_answer("it cannot tell, since the question has no video", final=True)
        clip = request.clip if request.HasField("clip") else None
        unkeyed = Question(question=request.question, options=request.options, clip=clip)
        found = await self._mirror_gen.FindKey(FindKeyRequest(question=unkeyed, material_id=request.material_id))
        if found.HasField("choice"):
            return answered(found.choice, "; ".join(f"{part.start:g} s: {part.text}" for part in found.evidence))
        return no_answer(f"it cannot tell, since {found.reason}", final=True)
