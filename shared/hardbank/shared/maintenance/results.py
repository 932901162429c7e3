"""Adds up what an operation did."""

from hardbank.v1.ops_pb2 import OperationResult

_NOTES_OF_A_KIND = 50


def count(result: OperationResult, **amounts: int) -> None:
    for name, amount in amounts.items():
        result.counts[name] += amount


def note(result: OperationResult, kind: str, text: str) -> None:
    if sum(each.kind == kind for each in result.notes) < _NOTES_OF_A_KIND:
        result.notes.add(kind=kind, text=text)


def merge(result: OperationResult, part: OperationResult) -> None:
    count(result, **part.counts)
    for each in part.notes:
        note(result, each.kind, each.text)
