"""YAML as plain text, lists and mappings.

YAML's own guesses would turn a site named `no` into False and an ID column named `010` into 8.
Every scalar therefore stays text, and the key that it belongs to decides its type.
"""

from typing import Any

import yaml

from fedloom import limits
from fedloom.errors import InputError

_MAX_NODES = 200_000  # aliases can multiply a small file
_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"


def parse(content: bytes | str, origin: str) -> Any:
    try:
        root = yaml.compose(content, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        if (content if isinstance(content, bytes) else content.encode()).count(b"\xc2\xa0"):
            hint += " It has a no-break space, as text from a web page may. Type a plain one."
        raise InputError(f"{origin}{place} is not valid YAML: {error.problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{origin} has a character that cannot be read, at position {error.position}. "
            "Save the file with the encoding UTF-8."
        ) from None
    except RecursionError:
        raise _too_deep(origin) from None
    return None if root is None else _Reader(origin).value(root, depth=0)


def _too_deep(origin: str) -> InputError:
    return InputError(f"{origin} is nested more than {limits.MAX_NESTING} levels deep.")


class _Reader:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.nodes = 0

    def value(self, node: yaml.Node, depth: int) -> Any:
        self.nodes += 1
        if depth > limits.MAX_NESTING:
            raise _too_deep(self.origin)
        if self.nodes > _MAX_NODES:
            raise InputError(f"{self.origin} expands to more than {_MAX_NODES:,} values.")
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, depth)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        return None if node.tag == _NULL else node.value

    def mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, child in node.value:
            place = f"{self.origin}, line {key.start_mark.line + 1}"
            value = self.value(child, depth + 1)
            if key.tag == _MERGE:
                for block in value if isinstance(value, list) else [value]:
                    if not isinstance(block, dict):
                        raise InputError(f"{place}: << must be followed by a block of keys.")
                    inherited = block | inherited
            elif not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{place}: a key must be plain text.")
            elif key.value in own:
                raise InputError(f"{place}: the key '{key.value}' is given twice.")
            else:
                own[key.value] = value
        return inherited | own
