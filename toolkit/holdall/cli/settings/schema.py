"""The keys of holdall.toml, and their types."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

from holdall.cli.settings import redaction
from holdall.errors import InvalidInput

# Each key has a type, or a table of keys. `list` is a list of texts, `dict` is a table whose keys are not checked here,
# and "*" stands for any name.
_MOUNT = {"location": str, "writable": bool, "hide": list, "storage_options": dict}
_SUBAGENT = {"description": str, "instructions": str, "tools": list, "model": str, "window": int}
_PROVIDER = {"base_url": str, "api_key_env": str, "settings": dict}
_SERVER = {
    "command": str,
    "args": list,
    "env": dict,
    "cwd": str,
    "url": str,
    "headers": dict,
    "type": str,
    "timeout": int,
    "disabled": bool,
    "includeTools": list,
    "excludeTools": list,
}
_SCHEMA = {
    "model": str,
    "window": int,
    "instructions": str,
    "max_steps": int,
    "max_tokens": int,
    "tools": list,
    "exclude_tools": list,
    "execute": bool,
    "workspace": str,
    "storage_options": dict,
    "users": str,
    "memory": list,
    "timezone": str,
    "redact": list,
    "mounts": {"*": _MOUNT},
    "skills": {"extra": list, "home": bool, "include": list, "exclude": list},
    "policy": dict,
    "subagents": {"*": _SUBAGENT},
    "providers": {"*": _PROVIDER},
    "mcp": {"*": _SERVER},
}
_DESCRIPTIONS = {
    str: "text in quotes",
    int: "a whole number above 0",
    bool: "true or false",
    list: "a list of texts in quotes",
    dict: "a table",
}
_REQUIRED_KEYS = ("location", "description")
_POLICY_TYPES = {"summariser": str, "summary_prompt": str, "recall": bool}
"""`Policy` checks its numbers itself."""


def checked(document: dict[str, Any]) -> dict[str, Any]:
    """The file's values, with short forms written out, a `Policy` and compiled patterns. Raises `InvalidInput`."""
    values = _checked_table(document, _SCHEMA, "")
    if "providers" in values:
        from holdall.models import PROVIDERS

        _require_known(values["providers"], PROVIDERS, "providers")
    if "policy" in values:
        values["policy"] = _policy(values["policy"])
    if "redact" in values:
        values["redact"] = [redaction.compiled(pattern) for pattern in values["redact"]]
    return values


def _checked_table(table: dict[str, Any], schema: dict[str, Any], where: str) -> dict[str, Any]:
    if "*" not in schema:
        _require_known(table, schema, where)
    for key in _REQUIRED_KEYS:
        if key in schema and key not in table:
            raise InvalidInput(f"{where} needs a {key}.")

    values = {}
    for key, value in table.items():
        full_key = f"{where}.{key}" if where else key
        values[key] = _checked_value(value, schema.get("*") or schema[key], full_key)
    return values


def _checked_value(value: Any, expected: Any, key: str) -> Any:
    if isinstance(value, str) and expected is list:
        value = [value]
    if isinstance(value, str) and expected is _MOUNT:
        value = {"location": value}

    if isinstance(expected, dict):
        _require_type(value, dict, key)
        return _checked_table(value, expected, key)
    _require_type(value, expected, key)
    return value


def _require_type(value: Any, expected: type, key: str) -> None:
    is_right = type(value) is expected  # `isinstance` would take true for a number
    if is_right and expected is int:
        is_right = value > 0
    if is_right and expected is list:
        is_right = all(isinstance(entry, str) for entry in value)
    if not is_right:
        raise InvalidInput(f"{key} takes {_DESCRIPTIONS[expected]}.")


def _require_known(keys: Collection[str], known: Collection[str], where: str) -> None:
    unknown = [key for key in keys if key not in known]
    if not unknown:
        return
    key = unknown[0]
    near = get_close_matches(key.lower(), known, n=1)
    if where and key in _SCHEMA:
        hint = "If it is not meant for this table, move it above the first [table]."
    elif near:
        hint = f"Did you mean {near[0]!r}?"
    else:
        hint = f"The keys are {', '.join(known)}."
    in_table = f" in [{where}]" if where else ""
    raise InvalidInput(f"there is no key {key!r:.80}{in_table}. {hint}")


def _policy(table: dict[str, Any]) -> object:
    from holdall.context import Policy

    _require_known(table, [name for name in Policy.__dataclass_fields__ if name != "tokenizer"], "policy")
    for key, expected in _POLICY_TYPES.items():
        if key in table:
            _require_type(table[key], expected, f"policy.{key}")
    return Policy(**table)
