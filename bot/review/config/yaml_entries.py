"""Turns a config file's YAML into plain values, within limits. It does not know which keys there are.

Scalars stay text, so that a branch named `1.10` keeps its name.
"""

from dataclasses import dataclass, field
from typing import Any

import yaml

from bot.masking import one_line

MAX_NODES = 10_000  # An alias counts as all that it stands for.
MAX_DEPTH = 20
CHARACTERS_PER_NODE = 100  # A long text counts as several nodes.


class UnreadableFile(Exception):
    """No key of the file can be read. The text goes on from the file's name, as in "is not valid YAML"."""


@dataclass(frozen=True)
class Entry:
    """A top-level key."""

    key: str
    line: int
    values: list[Any] = field(default_factory=list)  # There are several if the key is repeated.


def read_entries(text: str) -> list[Entry]:
    """The file's keys, in their order. Raises `UnreadableFile`."""
    documents = _documents(text)
    if not documents:
        return []
    if len(documents) > 1 or not isinstance(documents[0], yaml.MappingNode):
        raise UnreadableFile("must be one list of `key: value` lines, with a space after each colon")
    converter = _Converter()
    entries: dict[str, Entry] = {}
    for key_node, value_node in documents[0].value:
        key = str(converter.plain(key_node))
        if key not in entries:
            entries[key] = Entry(key, line=key_node.start_mark.line + 1)
        entries[key].values.append(converter.plain(value_node))
    return list(entries.values())


def _documents(text: str) -> list[yaml.Node]:
    """The YAML documents that are not empty."""
    # YAML refuses a tab at the end of a line, where nobody can see it.
    text = "\n".join(line.rstrip() for line in text.split("\n"))
    try:
        _refuse_deep_nesting(text)
        return [node for node in yaml.compose_all(text, yaml.SafeLoader) if not _is_null(node)]
    except yaml.MarkedYAMLError as error:
        problem = one_line(str(error.problem), 120)
        raise UnreadableFile(f"is not valid YAML at line {_line_of(error)}: {problem}{_hints(error, text)}") from None
    except (yaml.YAMLError, ValueError):
        raise UnreadableFile("holds a character that YAML does not allow") from None


def _refuse_deep_nesting(text: str) -> None:
    """PyYAML builds nodes by recursion, so the depth is measured first, from the flat stream of events."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, yaml.SafeLoader)):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_DEPTH or count > 2 * MAX_NODES:
            raise UnreadableFile("is nested too deeply, or holds too many values")


def _line_of(error: yaml.MarkedYAMLError) -> int:
    mark = error.problem_mark
    if "end" in str(error.problem) and error.context_mark:
        # Something was never closed, so the line where it begins is the one to look at.
        mark = error.context_mark
    return mark.line + 1 if mark else 1


def _hints(error: yaml.MarkedYAMLError, text: str) -> str:
    """Advice for the two mistakes that people make most."""
    hints = ""
    if "alias" in f"{error.context} {error.problem}":
        hints += " (put a pattern that starts with * in quotes)"
    if "[bot]" in text and "got '['" in str(error.problem):
        hints += " (put a name that holds [bot] in quotes)"
    return hints


class _Converter:
    """Turns nodes into lists, dicts, text and None. It counts them, since a few aliases can stand for millions."""

    def __init__(self) -> None:
        self._nodes_left = MAX_NODES

    def plain(self, node: yaml.Node, depth: int = 0) -> Any:
        self._count(node, depth)
        if isinstance(node, yaml.SequenceNode):
            return self._list(node, depth + 1)
        if isinstance(node, yaml.MappingNode):
            return {str(self.plain(key, depth + 1)): self.plain(value, depth + 1) for key, value in node.value}
        if node.tag.startswith("!") and not node.value:
            # YAML takes an unquoted `!vendor/**` for a tag.
            return node.tag
        if _is_null(node):
            return None
        return node.value.encode(errors="replace").decode()  # An escape in the file can make a lone surrogate.

    def _list(self, node: yaml.SequenceNode, item_depth: int) -> list[Any]:
        items = []
        for item in node.value:
            if item.tag.startswith("!") and item.tag.endswith(",") and item.value:
                # In `[!vendor/**, a]`, YAML takes the first item and its comma for the tag of the second.
                items.append(item.tag.removesuffix(","))
            items.append(self.plain(item, item_depth))
        return items

    def _count(self, node: yaml.Node, depth: int) -> None:
        self._nodes_left -= 1
        if isinstance(node, yaml.ScalarNode):
            self._nodes_left -= len(node.value) // CHARACTERS_PER_NODE
        if self._nodes_left < 0 or depth > MAX_DEPTH:
            raise UnreadableFile("holds too many values once its aliases are written out")


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")
