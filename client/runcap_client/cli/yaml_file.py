"""Reads a YAML file without guessing at types. Every value stays text, and the server reads it as its field needs."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from runcap_client.errors import BadFile

_LARGEST_FILE = 8 * 2**20
_DEEPEST = 20
_NULLS = ("", "~", "null", "Null", "NULL")
_FALSE_SPACE = re.compile(r"[ -]*(\w+: *)?[\t\xa0]")


class _Node(NamedTuple):
    value: Any
    line: int
    children: dict[str, "_Node"]
    size: int  # roughly, in characters, with every alias written out


class YamlFile:
    def __init__(self, name: str) -> None:
        self.name = name
        self._anchors: dict[str | None, _Node] = {}
        text = self._text()
        try:
            self._root = self._document(yaml.parse(text, yaml.BaseLoader))
        except yaml.reader.ReaderError as error:
            raise self._at(text.count("\n", 0, error.position) + 1, "This line has a control character.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            for number, written in enumerate(text.split("\n")[:line], 1):
                if _FALSE_SPACE.match(written):
                    raise self._at(number, "This line has a tab or a no-break space. Use plain spaces.") from None
            began = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
            raise self._at(line, f"This is not YAML: {error.problem}{began}.") from None
        self.document: dict[str, Any] = self._root.value

    def problem(self, attr: str, message: str) -> BadFile:
        """`attr` is a place such as limits.3.maximum. For a field that is missing, the line is that of its entry."""
        node = self._root
        for part in attr.split("."):
            if part not in node.children:
                break
            node = node.children[part]
        return self._at(node.line, message)

    def _at(self, line: int, message: str) -> BadFile:
        return BadFile(f"{self.name}, line {line}: {message}")

    def _text(self) -> str:
        try:
            with Path(self.name).open("rb") as file:
                content = file.read(_LARGEST_FILE + 1)
        except OSError as error:
            raise BadFile(f"{self.name}: {error.strerror}.") from None
        if len(content) > _LARGEST_FILE:
            raise BadFile(f"{self.name} is larger than 8 MiB.")
        try:
            return content.decode(json.detect_encoding(content))
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise self._at(line, "This is not UTF-8. Save the file as UTF-8.") from None

    def _document(self, events: Iterator[Any]) -> _Node:
        nodes = [self._node(next(events), events, 0) for each in events if isinstance(each, yaml.DocumentStartEvent)]
        nodes = [node for node in nodes if node.value is not None]
        if len(nodes) > 1:
            raise self._at(nodes[1].line, "A second document begins here. Keep everything in one.")
        if not nodes or not isinstance(nodes[0].value, dict):
            raise self._at(nodes[0].line if nodes else 1, "Expected projects:, models:, limits: or policies:.")
        return nodes[0]

    def _node(self, event: Any, events: Iterator[Any], depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._at(line, f"There is no anchor &{event.anchor}. Quote text that begins with *.")
            return self._anchors[event.anchor]._replace(line=line)
        if event.tag:  # YAML would take the ! off a condition, and so reverse it
            raise self._at(line, "Quote text that begins with !.")
        if depth > _DEEPEST:
            raise self._at(line, f"This is nested more than {_DEEPEST} deep.")
        if isinstance(event, yaml.ScalarEvent):
            is_null = event.style is None and event.value in _NULLS
            node = _Node(None if is_null else event.value, line, {}, len(event.value) + 1)
        else:
            inner = []
            while not isinstance(following := next(events), yaml.CollectionEndEvent):
                inner.append(self._node(following, events, depth + 1))
            if (size := 1 + sum(each.size for each in inner)) > _LARGEST_FILE:
                raise self._at(line, "With its aliases written out, this is larger than 8 MiB.")
            if isinstance(event, yaml.SequenceStartEvent):
                node = _Node([each.value for each in inner], line, {str(n): each for n, each in enumerate(inner)}, size)
            else:
                fields = self._fields(inner)
                node = _Node({name: each.value for name, each in fields.items()}, line, fields, size)
        self._anchors[event.anchor] = node
        return node

    def _fields(self, inner: list[_Node]) -> dict[str, _Node]:
        fields: dict[str, _Node] = {}
        for key, value in zip(inner[::2], inner[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self._at(key.line, "Expected a field's name.")
            if key.value in fields:
                raise self._at(key.line, f"{key.value!r} is already given on line {fields[key.value].line}.")
            fields[key.value] = value._replace(line=key.line)
        if merged := fields.pop("<<", None):
            for source in merged.children.values() if isinstance(merged.value, list) else [merged]:
                if not isinstance(source.value, dict):
                    raise self._at(merged.line, "Only fields can be merged with <<.")
                fields = source.children | fields
        return fields
