"""Tells the answers in a harness's output folder from the totals, settings and copies that it keeps beside them."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from hardbank.clients.formats.containers.file_sets import Member
from hardbank.clients.formats.predictions.logs import helm, inspect_ai

_LM_EVAL_TOTALS = re.compile(r"results_.*\.json|(?:.*_)?results\.json")
_INSPECT_LISTS = ("logs.json", "listing.json", "eval-set.json")
_VLMEVALKIT_SCORES = re.compile(r".+_(?:acc|acc_all|score|rating|result)\.\w+")
_VLMEVALKIT_ANSWERS = (".xlsx", ".tsv", ".json")


def without_side_files(members: Sequence[Member]) -> list[Member]:
    folders: dict[PurePosixPath, set[str]] = defaultdict(set)
    paths = [PurePosixPath(member.path) for member in members]
    for path in paths:
        for inner in (path, *path.parents[:-1]):
            folders[inner.parent].add(inner.name)
    side = {folder / name for folder, names in folders.items() for name in _side_names(names)}
    # lmms-eval writes files for the benchmarks' own servers beside its models' folders.
    side |= {each.parent.parent / "submissions" for each in paths if "_samples_" in each.name}
    kept = [each for each in members if side.isdisjoint((path := PurePosixPath(each.path), *path.parents))]
    # VLMEvalKit links to its latest run's files from the folder above them.
    linked = {each.on_disk.resolve(): each for each in kept if each.on_disk.is_symlink()}
    return [each for each in kept if each.on_disk.is_symlink() or not _is_linked_from_above(each, linked)]


def _is_linked_from_above(member: Member, linked: dict[Path, Member]) -> bool:
    link = linked.get(member.on_disk.resolve())
    return link is not None and link.on_disk.parent == member.on_disk.parent.parent


def _side_names(names: Collection[str]) -> set[str]:
    """Of one folder's files and subfolders."""
    if helm.DISPLAY in names and helm.INSTANCES in names:
        return {*names} - {helm.DISPLAY, helm.INSTANCES}
    if helm.STATE in names:
        return {*names} - {helm.STATE}
    if "predictions" in names and ("configs" in names or "summary" in names):  # OpenCompass
        return {*names} - {"predictions"}
    side: set[str] = set()
    if any("samples_" in name for name in names):
        side.update(name for name in names if _LM_EVAL_TOTALS.fullmatch(name) and "samples_" not in name)
    if any(name.endswith(inspect_ai.SUFFIX) for name in names):
        side.update(_INSPECT_LISTS)
    stems = {stem for name in names for stem, _, end in [name.rpartition(".")] if f".{end}" in _VLMEVALKIT_ANSWERS}
    for name in filter(_VLMEVALKIT_SCORES.fullmatch, names):
        if any(name[: found.start()] in stems for found in list(re.finditer("_", name))[1:]):  # MODEL_DATASET
            side.add(name)
    if any(name.endswith((".xlsx", ".tsv")) for name in names):
        side.add("status.json")
    return side
