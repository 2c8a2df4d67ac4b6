"""The key `redact` of holdall.toml: regular expressions in place of a Python function."""

import re
from collections.abc import Sequence

from holdall.errors import InvalidInput

MASK = "[redacted]"


def compiled(pattern: str) -> re.Pattern[str]:
    if "\b" in pattern:  # In double quotes, TOML reads \b as a backspace, and the pattern would silently match nothing.
        raise InvalidInput(f"redact has \\b in double quotes. Put {pattern!r:.80} in 'single quotes'.")
    try:
        expression = re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise InvalidInput(f"redact has {pattern!r:.80}, which is no regular expression: {error}.") from None
    if expression.match(""):
        raise InvalidInput(f"redact has {pattern!r:.80}, which matches everywhere, even where there is no text.")
    return expression


def mask(expressions: Sequence[re.Pattern[str]], text: str) -> str:
    for expression in expressions:
        text = expression.sub(MASK, text)
    return text
