"""What the agent can do, and how that is read from a native tool call or from a JSON action."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import pydantic
from pydantic import BaseModel, Field

from hardbank.shared.models.errors import MalformedReplyError
from hardbank.shared.models.schemas import require_every_field
from hardbank.shared.models.typed import parse, parse_arguments
from hardbank.shared.models.types import Completion, Tool, ToolCall


class Overview(BaseModel):
    pass


class Search(BaseModel):
    query: str = Field(min_length=1)


class OpenNode(BaseModel):
    node_id: str


class Look(BaseModel):
    start: float = Field(allow_inf_nan=False, description="seconds")
    end: float = Field(allow_inf_nan=False, description="seconds")
    count: int = Field(default=4, ge=1)


class SurveyNext(BaseModel):
    model_config = pydantic.ConfigDict(json_schema_extra=require_every_field)

    # An argument, since many models write no text beside a tool call.
    notes: str = Field(default="", description="what you have just seen that matters, with the times")


class UseSkill(BaseModel):
    name: str


OVERVIEW = Tool("overview", "Lists the video's segments.", Overview)
SEARCH = Tool("search_video", "Finds the nodes whose text is closest in meaning to the query.", Search)
OPEN_NODE = Tool("open_node", "Shows a node's text and its children.", OpenNode)
LOOK = Tool("look", "Shows `count` frames spread from `start` to `end`.", Look)
SURVEY = Tool("survey", "Shows the next frames and text that you have not yet seen.", SurveyNext)
USE_SKILL = Tool("use_skill", "Gives advice for one kind of question.", UseSkill)
# DashScope reserves the name "search". Stored replies and users' own prompts may still use it.
_OTHER_NAMES = {"search": SEARCH.name}


class _Named(BaseModel):
    """What is accepted as a JSON action: its name, with the arguments beside it or inside `arguments`."""

    model_config = pydantic.ConfigDict(extra="allow")

    action: str


def from_tool_call(call: ToolCall, tools: Sequence[Tool]) -> BaseModel:
    return parse_arguments(call, _tool(call.name, tools).parameters)


def from_json(completion: Completion, tools: Sequence[Tool]) -> BaseModel:
    named = parse(completion, _Named)
    given = named.model_extra or {}
    arguments = given["arguments"] if isinstance(given.get("arguments"), dict) else given
    required = {
        name for name, field in _tool(named.action, tools).parameters.model_fields.items() if field.is_required()
    }
    present = {name: value for name, value in arguments.items() if value is not None or name in required}
    return from_tool_call(ToolCall("", named.action, pydantic.TypeAdapter(dict).dump_json(present).decode()), tools)


def is_named(completion: Completion) -> bool:
    """Whether its text names an action, be that usable or not."""
    try:
        return bool(parse(completion, _Named))
    except MalformedReplyError:
        return False


@cache
def json_schema(tools: tuple[Tool, ...]) -> type[BaseModel]:
    """One flat object, since few servers hold a model to a union of objects."""
    fields: dict[str, Any] = {
        name: (field.annotation | None, None)  # type: ignore[operator]
        for tool in tools
        for name, field in tool.parameters.model_fields.items()
    }
    action: Any = Literal[tuple(tool.name for tool in tools)]
    return pydantic.create_model("Action", thought=(str, ...), action=(action, ...), **fields)


def described(tools: Sequence[Tool]) -> str:
    """For a model that is not sent the tools."""
    lines = [f"- {tool.name}({', '.join(tool.parameters.model_fields)}): {tool.description}" for tool in tools]
    return "\n".join(["Each reply is one action, with its arguments as fields beside it:", *lines])


def _tool(name: str, tools: Sequence[Tool]) -> Tool:
    for tool in tools:
        if tool.name == _OTHER_NAMES.get(name, name):
            return tool
    raise MalformedReplyError(
        f'There is no action "{name[:40]}". Use one of: {", ".join(each.name for each in tools)}.'
    )
