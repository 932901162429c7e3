"""Generates docs/api.md from the protos' comments. With --check, only says whether it is current."""

import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
    ServiceDescriptorProto,
)

from hardbank.shared.access.least_roles import LEAST_ROLES

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs/api.md"
PACKAGE = "hardbank.v1"
OPENING = f"""\
# API reference

`make protos` writes this page from the comments in [the protos](../protos/hardbank/v1), so edit those. Every name is in
the package `{PACKAGE}`. [The gRPC API](grpc.md) has the conventions for errors, retries and paging, and
[access control](access.md#roles) explains the roles.
"""

# A declaration's place in its file's descriptor, as field numbers and indexes.
Place = tuple[int, ...]


class Source:
    """One proto file, which writes its own sections of the page."""

    def __init__(self, file: FileDescriptorProto) -> None:
        self.file = file
        self._comments = {tuple(each.path): each.leading_comments for each in file.source_code_info.location}

    def services(self) -> Iterator[tuple[ServiceDescriptorProto, Place]]:
        for index, service in enumerate(self.file.service):
            yield service, (FileDescriptorProto.SERVICE_FIELD_NUMBER, index)

    def comment(self, *place: int) -> str:
        lines = self._comments.get(place, "").splitlines()
        return escaped(" ".join(line.strip() for line in lines if "buf:lint:" not in line))

    def service(self, service: ServiceDescriptorProto, place: Place) -> str:
        rows = [
            (
                f"`{method.name}`",
                "stream " * method.client_streaming + link(method.input_type),
                "stream " * method.server_streaming + link(method.output_type),
                str(LEAST_ROLES.get(f"{PACKAGE}.{service.name}/{method.name}", "")),
                self.comment(*place, service.METHOD_FIELD_NUMBER, index),
            )
            for index, method in enumerate(service.method)
        ]
        return section(service.name, self.comment(*place), ("RPC", "Takes", "Returns", "Least role", "Meaning"), rows)

    def types(self) -> Iterator[str]:
        yield f"## {Path(self.file.name).name}\n"
        for index, message in enumerate(self.file.message_type):
            yield from self._message(message.name, message, (self.file.MESSAGE_TYPE_FIELD_NUMBER, index))
        for index, enum in enumerate(self.file.enum_type):
            yield self._enum(enum.name, enum, (self.file.ENUM_TYPE_FIELD_NUMBER, index))

    def _message(self, name: str, message: DescriptorProto, place: Place) -> Iterator[str]:
        rows = []
        for index, field in enumerate(message.field):
            meaning = self.comment(*place, message.FIELD_FIELD_NUMBER, index)
            if field.HasField("oneof_index") and not field.proto3_optional:
                choice = self.comment(*place, message.ONEOF_DECL_FIELD_NUMBER, field.oneof_index)
                meaning += f" One of `{message.oneof_decl[field.oneof_index].name}`: {choice}"
            rows.append((f"`{field.name}`", str(field.number), field_type(field, message), meaning))
        yield section(name, self.comment(*place), ("Field", "Number", "Type", "Meaning"), rows)
        for index, inner in enumerate(message.nested_type):
            if not inner.options.map_entry:
                yield from self._message(
                    f"{name}.{inner.name}", inner, (*place, message.NESTED_TYPE_FIELD_NUMBER, index)
                )
        for index, enum in enumerate(message.enum_type):
            yield self._enum(f"{name}.{enum.name}", enum, (*place, message.ENUM_TYPE_FIELD_NUMBER, index))

    def _enum(self, name: str, enum: EnumDescriptorProto, place: Place) -> str:
        rows = [
            (f"`{value.name}`", str(value.number), self.comment(*place, enum.VALUE_FIELD_NUMBER, index))
            for index, value in enumerate(enum.value)
        ]
        return section(name, self.comment(*place), ("Value", "Number", "Meaning"), rows)


def field_type(field: FieldDescriptorProto, owner: DescriptorProto) -> str:
    for inner in owner.nested_type:
        if inner.options.map_entry and field.type_name.endswith(f".{owner.name}.{inner.name}"):
            return "map of " + " to ".join(field_type(part, inner) for part in inner.field)
    scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    label = "repeated " * (field.label == field.LABEL_REPEATED) + "optional " * field.proto3_optional
    return label + (link(field.type_name) if field.type_name else scalar)


def link(type_name: str) -> str:
    if not type_name.startswith(f".{PACKAGE}."):
        return type_name.lstrip(".")
    name = type_name.removeprefix(f".{PACKAGE}.")
    return f"[{name}](#{name.lower().replace('.', '')})"


def escaped(comment: str) -> str:
    """Keeps its code spans, and makes the rest plain text that can stand in a table."""
    marks = re.sub(r"(`[^`]*`)|([<*\[\\]|\b_|_\b)", lambda found: found[1] or f"\\{found[2]}", comment)
    return marks.replace("|", "\\|")


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (heads, ["---"] * len(heads), *rows))


def section(name: str, comment: str, heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return f"### {name}\n\n{comment}\n" + (f"\n{table(heads, rows)}" if rows else "")


def page(protos: Path) -> str:
    buf = Path(sys.executable).with_name("buf")
    built = subprocess.run([buf, "build", protos, "--exclude-imports", "--output", "-"], stdout=subprocess.PIPE)
    if built.returncode:
        sys.exit("buf could not compile the protos")
    sources = [Source(file) for file in sorted(FileDescriptorSet.FromString(built.stdout).file, key=lambda f: f.name)]
    services = [(source, *found) for source in sources for found in source.services()]
    index = [(link(f".{PACKAGE}.{service.name}"), source.comment(*place)) for source, service, place in services]
    return "\n".join(
        [
            OPENING,
            "## Services\n",
            table(("Service", "Meaning"), index),
            *(source.service(service, place) for source, service, place in services),
            *(part for source in sources for part in source.types()),
        ]
    )


def main() -> None:
    wanted = page(ROOT / "protos").encode()
    if "--check" not in sys.argv:
        PAGE.write_bytes(wanted)
    elif not PAGE.exists() or PAGE.read_bytes() != wanted:
        sys.exit("Run `make protos`. Out of date: docs/api.md")


if __name__ == "__main__":
    main()
