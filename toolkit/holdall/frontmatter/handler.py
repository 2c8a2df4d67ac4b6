"""A handler for python-frontmatter that keeps every value as the text that was typed.

The library's own handler reads `name: no` as False and `version: 1.10` as 1.1, and fails on `updated: 2026-13-45`.
"""

import re
from typing import Any

import frontmatter
import yaml
from frontmatter.default_handlers import YAMLHandler

MAX_NESTING = 20

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class TextHandler(YAMLHandler):
    FM_BOUNDARY = re.compile("^---$", re.MULTILINE)

    def load(self, fm: str, **kwargs: object) -> dict[str, Any]:
        """The fields, whose values are text, or lists and mappings of text.

        They are built from the parser's events, because PyYAML's loaders overflow the stack on deep nesting, and
        follow aliases, with which a few lines can stand for gigabytes.
        """
        parser = _Parser(fm)
        parser.get_event()  # the start of the stream
        parser.get_event()  # the start of the document
        fields = _next_value(parser, depth=0)
        parser.get_event()  # the end of the document
        if not isinstance(fields, dict) or not parser.check_event(yaml.StreamEndEvent):
            raise yaml.YAMLError("not one mapping")
        return fields


_HANDLER = TextHandler()


def read_fields(source: str) -> dict[str, Any] | None:
    """The fields in what stands between the fences, or None if it is not a valid YAML mapping."""
    try:
        fields, _ = frontmatter.parse(f"---\n{source}\n---", handler=_HANDLER)
    except (yaml.YAMLError, UnicodeEncodeError):
        return None
    return fields


def _next_value(parser: Any, depth: int) -> Any:
    event = parser.get_event()
    if isinstance(event, yaml.ScalarEvent):
        return event.value
    if not isinstance(event, yaml.CollectionStartEvent) or depth > MAX_NESTING:
        raise yaml.YAMLError("an alias, or nested too deeply")

    items = []
    while not parser.check_event(yaml.SequenceEndEvent, yaml.MappingEndEvent):
        items.append(_next_value(parser, depth + 1))
    parser.get_event()

    if isinstance(event, yaml.SequenceStartEvent):
        return items
    keys = [str(key) for key in items[0::2]]
    return dict(zip(keys, items[1::2], strict=True))
