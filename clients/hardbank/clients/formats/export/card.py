"""The files that make a folder a dataset: its card, and the tasks that other harnesses run."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hardbank.shared.domain.lineage import WHY_NOT_WHOLE
from hardbank.shared.escapes import escaped
from hardbank.shared.hashing import digest
from hardbank.shared.names import hardbank_version
from hardbank.v1.question_pb2 import Question

DATA_FILE = "test.jsonl"
_TEMPLATES = Path(__file__).parent / "templates"
_TYPES = {bool: "bool", int: "int64", float: "float64"}


class Provenance(NamedTuple):
    name: str
    bank: Mapping[str, Any] | None = None  # As `bank list --json` gives it.
    report: Mapping[str, Any] | None = None  # The report.json of the campaign that made it.

    @property
    def caveat(self) -> str:
        """Why the bank is not whole. Empty when it is."""
        return WHY_NOT_WHOLE.get(str((self.bank or {}).get("standing")), "")


def dataset_files(
    questions: Sequence[Question],
    columns: Sequence[str],
    records: Sequence[Mapping[str, Any]],
    provenance: Provenance,
    left_out: Mapping[str, str],
    not_shown: Sequence[str],
) -> dict[str, bytes]:
    import jinja2
    import yaml

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["text"] = _as_markdown_text
    written = defaultdict(list)
    for question in questions:
        if question.written_by:
            written[question.written_by].append(question.question_id)
    facts = {
        **provenance._asdict(),
        "front_matter": yaml.safe_dump(_front_matter(provenance.name, columns, records), sort_keys=False),
        "task": "hardbank_" + (re.sub(r"[^a-z0-9]+", "_", provenance.name.lower()).strip("_") or "bank"),
        "caveat": provenance.caveat,
        "left_out": left_out,
        "not_shown": not_shown,
        "has_media": any(question.video_id or question.images for question in questions),
        "count": len(questions),
        "content_hash": digest([[each["id"], each["input"], each["choices"], each["target"]] for each in records]),
        "videos": len({question.video_id for question in questions} - {""}),
        "task_types": Counter(question.task_type for question in questions if question.task_type).most_common(),
        "written": written,
        "repaired": sum(bool(question.repaired_from) for question in questions),
        "unconfirmed": sum(question.key_unconfirmed for question in questions),
        "hardbank_version": hardbank_version(),
    }
    names = sorted(template.name for template in _TEMPLATES.glob("*.jinja"))
    return {
        name.removesuffix(".jinja"): escaped(environment.get_template(name).render(facts)).encode() for name in names
    }


def _front_matter(name: str, columns: Sequence[str], records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """With the types declared, `datasets` need not guess them from the first rows."""
    features = []
    for column in columns:
        kind = next((type(record[column]) for record in records if record.get(column) is not None), str)
        features.append(
            {"name": column} | ({"list": "string"} if kind is list else {"dtype": _TYPES.get(kind, "string")})
        )
    return {
        "pretty_name": name,
        "task_categories": ["multiple-choice"],
        "tags": ["hardbank"],
        "configs": [{"config_name": "default", "data_files": [{"split": "test", "path": DATA_FILE}]}],
        "dataset_info": {"features": features},
    }


def _as_markdown_text(value: object) -> str:
    return re.sub(r"[\\`*\[\]<>|&~!#$]|(?<!\w)_|_(?!\w)|:(?=//)", r"\\\g<0>", " ".join(str(value).split()))
