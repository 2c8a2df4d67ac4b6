"""A user's `redact` hook, made to see what JSON's escapes would hide from it, and to leave JSON valid."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

Redact = Callable[[str], str]

JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')

_MEMBER = re.compile(rf"(?P<key>{JSON_STRING.pattern}\s*:\s*)?(?P<value>{JSON_STRING.pattern}|[\w.+-]+|(?=[\[{{]))")
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4}|.)")
# What lies between two quotes or line breaks, if it has an escape. It need not be in whole JSON: a page may cut that.
_ESCAPED_RUN = re.compile(r'(?<![^"\x00-\x1f])[^"\\\x00-\x1f]*+(?:\\.[^"\\\x00-\x1f]*+)++')
_ESCAPE_LEVELS = 3
"""A string in JSON may itself be JSON, so escapes are undone this many times."""
_GAP = "\x1e"
"""Regular expressions take it for a space, and JSON never has it."""


@dataclass(frozen=True, slots=True)
class Redactor:
    """It masks inside escaped strings first, and then in the whole text."""

    hook: Redact

    def __call__(self, text: str, levels: int = _ESCAPE_LEVELS) -> str:
        if levels and "\\" in text:
            one_level_down = partial(self, levels=levels - 1)
            text = _ESCAPED_RUN.sub(lambda run: _unescaped(run[0], one_level_down), text)
        masked = self.hook(text)
        if masked == text or not _is_json_data(text):
            return masked
        if "\\" in text:
            masked = self._around_escapes(text)
        if _is_json_data(masked):
            return masked
        # The hook has matched a number, or a key together with its value.
        by_member = _MEMBER.sub(self._in_member, text)
        return masked if by_member == text else by_member

    def _around_escapes(self, text: str) -> str:
        """Keep an escape apart from its neighbours, or a decorator after a line break passes for an address."""
        spaced = _ESCAPE.sub(lambda escape: f"{_GAP}{escape[0]}{_GAP}", text)
        return self.hook(spaced).replace(_GAP, "")

    def _in_member(self, found: re.Match[str]) -> str:
        """Show the hook a value with its key. Where it masks any of that, what is left becomes a string."""
        key = in_each_string(found["key"] or "", partial(self, levels=0))
        if not found["value"]:
            return key
        value = self._around_escapes(key + found["value"]).removeprefix(key)
        for spelling in (value, '"' + value.strip('"') + '"'):
            if is_json(spelling):
                return key + spelling
        return key + json.dumps(value, ensure_ascii=False)


def in_each_string(text: str, redact: Redact) -> str:
    """JSON text with `redact` applied to each of its strings alone."""
    return JSON_STRING.sub(lambda string: f'"{_unescaped(string[0][1:-1], redact)}"', text)


def _unescaped(written: str, redact: Redact) -> str:
    """Show `redact` what the inside of a JSON string stands for. Its spelling stays unless something is masked."""
    try:
        value = json.loads(f'"{written}"')
    except ValueError:
        return written
    masked = redact(value)
    return written if masked == value else json.dumps(masked, ensure_ascii=False)[1:-1]


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _is_json_data(text: str) -> bool:
    """Whether `text` is an object or an array, or has one on each line."""
    if not text.lstrip().startswith(("{", "[")):
        return False
    return is_json(text) or all(is_json(line) for line in text.split("\n") if line.strip())
