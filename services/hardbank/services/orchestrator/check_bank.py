"""CheckBank: the checks of `hardbank bank check`, for questions that a caller sends."""

import asyncio
from collections.abc import AsyncIterator

from hardbank.services.orchestrator.campaign import sources
from hardbank.shared import limits
from hardbank.shared.batching import chunks
from hardbank.shared.domain.bank_checks import Problem, check_questions, give_ids, missing_videos, only_warnings
from hardbank.shared.domain.questions import storage_error
from hardbank.shared.domain.shortcuts import audit_shortcuts
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.uploads import gather_upload
from hardbank.v1 import orchestrator_pb2 as pb


async def check_bank(peers: Peers, requests: AsyncIterator[pb.CheckBankRequest]) -> list[pb.CheckBankResponse]:
    bank = await gather_upload(requests, "questions", limits.MAX_QUESTIONS)
    if not bank.questions:
        raise InvalidInputError("the bank holds no questions", reason="EMPTY_BANK")
    materials = await sources.materials_by_video(peers, bank.material_set_id)
    videos = {video_id: material.problem for video_id, material in materials.items()}
    return await asyncio.to_thread(_check, bank, videos)


def _check(bank: pb.CheckBankRequest, videos: dict[str, str]) -> list[pb.CheckBankResponse]:
    questions, problems = [], []
    for position, question in enumerate(bank.questions, 1):
        question.row = question.row or position
        if cause := storage_error(question):
            problems.append(Problem("error", "bad_row", cause, "", question.row))
        else:
            questions.append(question)
    files = [""] * len(questions)
    problems += give_ids(questions, files)
    problems += check_questions(questions, files)
    if bank.material_set_id:
        problems += missing_videos(questions, files, videos, bank.material_set_id)
    problems.sort(key=lambda problem: problem.row)
    messages = (
        pb.BankProblem(
            severity=each.severity, kind=each.kind, message=each.message, row=each.row, question_id=each.question_id
        )
        for each in problems
    )
    first, *others = list(chunks(messages)) or [[]]
    return [
        pb.CheckBankResponse(problems=first, ok=only_warnings(problems), shortcuts=audit_shortcuts(questions)),
        *(pb.CheckBankResponse(problems=chunk) for chunk in others),
    ]
