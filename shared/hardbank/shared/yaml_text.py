"""Parses the YAML of a config or a plan."""

from typing import Any

import yaml

from hardbank.shared import limits


class Loader(yaml.SafeLoader):
    """Raises only YAMLError, ValueError and RecursionError. A few lines of aliases can stand for billions of values."""

    _composed = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """PyYAML takes about 700 bytes for each value, so they are counted as they come."""
        self._composed += 1
        if self._composed > limits.MAX_YAML_VALUES:
            raise yaml.YAMLError(f"it has more than {limits.MAX_YAML_VALUES:,} values")
        return super().compose_node(parent, index)

    def construct_document(self, node: yaml.Node) -> Any:
        if _values(node, {}) > limits.MAX_YAML_VALUES:
            raise yaml.YAMLError(f"with its aliases written out, it has more than {limits.MAX_YAML_VALUES:,} values")
        try:
            return super().construct_document(node)
        except (LookupError, AttributeError, TypeError, OverflowError) as error:  # As from `!!bool x` or `!!int ""`.
            raise yaml.YAMLError("a value does not fit its tag") from error


def _values(node: yaml.Node, known: dict[yaml.Node, int]) -> int:
    if isinstance(node, yaml.ScalarNode):
        return 1
    if node not in known:
        known[node] = 1  # It may hold itself.
        parts = [part for pair in node.value for part in pair] if isinstance(node, yaml.MappingNode) else node.value
        known[node] += sum(_values(part, known) for part in parts)
    return known[node]
