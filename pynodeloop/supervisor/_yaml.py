"""YAML as an ecosystem file means it."""

from collections.abc import Hashable
from typing import Any

import yaml
from yaml.constructor import ConstructorError

_MERGE = "tag:yaml.org,2002:merge"
_KEPT_TAGS = (_MERGE, "tag:yaml.org,2002:null")


class TextLoader(yaml.SafeLoader):
    """Leaves scalars as text, since YAML 1.1 would change `NO`, `1.10`, `0755` and `22:22`."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Refuse a repeated key, and keep one of each after `<<`, which could double them."""
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ConstructorError(None, None, "a key must be a name", key.start_mark)
            if key.value in seen and key.tag != _MERGE:
                raise ConstructorError(None, None, f"{key.value!r} is given twice", key.start_mark)
            seen.add(key.value)
        super().flatten_mapping(node)
        node.value = list({key.value: (key, value) for key, value in node.value}.values())

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """Make every key text."""
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}
