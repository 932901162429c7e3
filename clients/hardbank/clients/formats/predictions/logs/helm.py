"""HELM's runs: `scenario_state.json`, or `display_predictions.json` with the `instances.json` beside it."""

from collections.abc import Iterator
from typing import Any

from hardbank.clients.formats.containers.values import BadValueError, as_list, as_object, as_text, located
from hardbank.clients.formats.predictions.entries import Entry

STATE, DISPLAY, INSTANCES = "scenario_state.json", "display_predictions.json", "instances.json"


def is_log(document: Any) -> bool:
    if isinstance(document, list):
        return bool(document) and isinstance(document[0], dict) and {"instance_id", "predicted_text"} <= {*document[0]}
    return isinstance(document, dict) and "request_states" in document and "adapter_spec" in document


def entries(document: Any, name: str, instances: Any = None) -> Iterator[Entry]:
    """The first trial of each instance, without its perturbed copies."""
    with located(name):
        if isinstance(document, dict):
            yield from _from_states(_objects(document["request_states"], "request_states"), name)
            return
        known = {str(each.get("id")): each for each in _objects(instances, INSTANCES) if not each.get("perturbation")}
        for number, shown in enumerate(_objects(document, "a prediction"), 1):
            if not shown.get("train_trial_index") and not shown.get("perturbation"):
                instance = known.get(str(shown.get("instance_id")), {"id": shown.get("instance_id")})
                yield _displayed(shown, _quoted(instance), f"{name}, row {number}")


def _displayed(shown: dict[str, Any], fields: dict[str, Any], place: str) -> Entry:
    stats = as_object(shown.get("stats") or {}, "stats")
    picks = (shown.get("reference_index"), shown.get("mapped_output"), shown.get("predicted_text"))
    fields |= {"prediction": next((pick for pick in picks if pick is not None), None)}
    fields |= {"correct": stats.get("exact_match", stats.get("quasi_exact_match"))}
    # HELM may shuffle the options in the prompt. Only the index is known to follow the instance's order.
    return Entry(place, fields, is_exact=True, is_shown=picks[0] is not None)


def _from_states(states: list[dict[str, Any]], name: str) -> Iterator[Entry]:
    for number, state in enumerate(states, 1):
        instance = as_object(state.get("instance"), "an instance")
        if state.get("reference_index") is not None:
            raise BadValueError(
                f"it has a request for each option, and no picks. Run helm-summarize, which writes {DISPLAY} beside "
                "it, and give the run's folder"
            )
        if state.get("train_trial_index") or instance.get("perturbation"):
            continue
        fields = _quoted(instance)
        if mapping := as_object(state.get("output_mapping") or {}, "output_mapping"):
            fields["options"] = list(mapping.values())
        completions = _objects(as_object(state.get("result") or {}, "a result").get("completions"), "completions")
        reply = as_text(completions[0].get("text"), "a completion") if completions else ""
        labels = list(mapping)
        fields["prediction"] = labels.index(reply.strip()) if reply.strip() in labels else reply
        yield Entry(f"{name}, request {number}", fields, is_exact=True, is_shown=True)


def _quoted(instance: dict[str, Any]) -> dict[str, Any]:
    references = _objects(instance.get("references"), "references")
    options = [_text(reference.get("output")) for reference in references]
    marked = (text for text, each in zip(options, references, strict=True) if "correct" in str(each.get("tags")))
    quoted = {"question": _text(instance.get("input")), "options": options, "answer": next(marked, None)}
    return {"question_id": instance.get("id")} | (quoted if "input" in instance else {})


def _text(content: Any) -> str:
    content = as_object(content or {}, "an input or output")
    media = as_object(content.get("multimedia_content") or {}, "multimedia_content").get("media_objects")
    texts = (as_text(part.get("text"), "a text") for part in (content, *_objects(media, "media_objects")))
    return "\n".join(filter(None, texts))


def _objects(value: Any, field: str) -> list[dict[str, Any]]:
    return [as_object(item, f"each of {field}") for item in as_list(value, field)]
