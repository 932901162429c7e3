"""Model-written questions for review. A decision holds for its question everywhere, so each is unlike any other."""

import uuid

from hardbank.v1.question_pb2 import Question
from tests.support import banks


def unique(count=1, **fields):
    """As `banks.plain`."""
    mark = uuid.uuid4().hex[:8]
    return [each | {"question": f"In room x{mark}: {each['question']}"} for each in banks.plain(count, **fields)]


def doubted(client, **options):
    """An open request about a question of no campaign."""
    record = unique(question_id=options.pop("question_id", "q0"))[0] | options.pop("fields", {})
    return client.reviews.request(Question(**record), "Two options may be right.", **options)
