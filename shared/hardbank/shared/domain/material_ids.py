"""The id under which a set of materials lists a question's video."""

from collections.abc import Container

from hardbank.v1.question_pb2 import Question


def typed_id(video_id: str, task_type: str) -> str:
    """The id for one task type's video, in a bank where the same video id means another video under another type."""
    return f"{video_id} [task type {task_type}]"


def listed_id(question: Question, listed: Container[str]) -> str:
    typed = typed_id(question.video_id, question.task_type)
    return typed if typed in listed else question.video_id
