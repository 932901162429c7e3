"""Protobuf messages as JSON values."""

from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp


def plain(message: Message) -> dict[str, Any]:
    """The form for people and models: what is unset is null, enums go by their short names, and maps are sorted."""
    document: dict[str, Any] = {}
    fields: Any = message.DESCRIPTOR.fields
    for field in fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            of_values = field.message_type.fields_by_name["value"]
            document[field.name] = {key: _value(of_values, value[key]) for key in sorted(value)}
        elif field.is_repeated:
            document[field.name] = [_value(field, each) for each in value]
        else:
            unset = field.has_presence and not message.HasField(field.name)
            document[field.name] = None if unset else _value(field, value)
    return document


def protobuf_json(message: Message) -> dict[str, Any]:
    """Protobuf's own form. Scripts already read critiques, mirrors and settings in it; anything new uses `plain`."""
    return MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


def _value(field: FieldDescriptor, value: Any) -> object:
    if isinstance(value, Timestamp):
        return value.ToJsonString()
    if isinstance(value, Message):
        return plain(value)
    if field.enum_type is None:
        return value
    known = field.enum_type.values_by_number
    prefix = known[0].name.removesuffix("UNSPECIFIED")
    return known[value].name.removeprefix(prefix).lower() if value and value in known else None
