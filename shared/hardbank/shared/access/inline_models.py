"""Refuses a model's address from an ordinary caller, who could aim the server and its keys at any host."""

from collections.abc import Collection, Iterator

from google.protobuf.message import Message

from hardbank.shared.config.profiles import RECORDED
from hardbank.shared.errors import NotAllowedError
from hardbank.v1.model_pb2 import ModelSpec


def refuse_inline_models(request: object, profiles: Collection[str]) -> None:
    """Looks at every ModelSpec in the request, so that a new RPC or field needs no check of its own."""
    for field, model in _models_in(request, "model"):
        if ":" in model.spec and not model.spec.startswith(RECORDED) and model.spec not in profiles:
            raise NotAllowedError(
                f"only an admin may describe a model inline, so the {field} must be a profile in the server's config",
                reason="INLINE_MODEL",
            )


def _models_in(value: object, name: str) -> Iterator[tuple[str, ModelSpec]]:
    if isinstance(value, ModelSpec):
        yield name, value
    elif isinstance(value, Message):
        for field, content in value.ListFields():
            if field.message_type is None:
                continue
            if field.message_type.GetOptions().map_entry:
                content = content.values()
            for each in [content] if isinstance(content, Message) else content:
                yield from _models_in(each, field.name)
