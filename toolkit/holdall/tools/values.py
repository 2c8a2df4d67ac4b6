"""Whatever a tool returns, as the parts of a message, with nothing left out.

The libraries of tables and arrays are never imported: their values are known by the methods that they have.
"""

import codecs
import csv
import dataclasses
import datetime
import enum
import io
import json
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sized
from types import SimpleNamespace
from typing import Any, TypeGuard

from holdall.errors import ToolError
from holdall.messages import Media, Part, Text
from holdall.secrets import mask_secrets
from holdall.tools.tables import Table, as_table, library_of, unique_names

_UNKNOWN_BYTES = "application/octet-stream"
_XML_MODULES = ("xml.etree.ElementTree", "lxml.etree", "lxml.html")
_SCALARS = (str, int, float, bool, type(None))
# "<Response [200]>", an address in memory, or an ellipsis where rows were left out.
_NOT_THE_VALUE = re.compile(r"\A<[\w.]+ [^<>]*>\Z|\A<\w+\.[\w.]+>| at 0x[0-9a-fA-F]+|\.\.\.|…")


def to_parts(value: object) -> list[Part]:
    """Text stays text, a table becomes CSV, binary data becomes `Media`, and anything else becomes JSON.

    Raises:
        ToolError: The value, or one inside it, cannot be stored faithfully. The message names its type.
    """
    if isinstance(value, str):
        return [Text(value)]
    if isinstance(value, Media):
        return [value]
    if value is None:
        return [Text("Done.")]
    if isinstance(value, bytes | bytearray | memoryview):
        return [_bytes_as_part(bytes(value))]
    if isinstance(value, io.IOBase) and value.readable():
        return to_parts(_content(value))
    if isinstance(value, list | tuple) and any(isinstance(piece, Media) for piece in value):
        return [part for piece in value for part in to_parts(piece)]
    writer = _Writer()
    return [Text(writer.write(value)), *writer.media]


def is_stream(value: object) -> TypeGuard[Iterator[object]]:
    """Whether a value is a text that comes in pieces. A buffer or a binary file can be iterated, but is one value."""
    if not isinstance(value, Iterator) or hasattr(value, "getvalue"):
        return False
    if isinstance(value, io.BufferedReader | io.BufferedRandom) and not value.closed and value.seekable():
        start = value.peek()
        return isinstance(_bytes_as_part(start[: start.rfind(b"\n") + 1] or start), Text)
    return True


def to_texts(pieces: Iterable[object]) -> Iterator[str]:
    """The pieces that a tool yields, as text. Text and UTF-8 bytes run on, and any other value gets its own line."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for piece in pieces:
            if isinstance(piece, str):
                yield piece
            elif isinstance(piece, bytes | bytearray | memoryview):
                yield decoder.decode(piece)
            else:
                writer = _Writer()
                text = writer.write(piece)
                if writer.media:
                    raise _refusal(writer.media[0], "Return it instead of yielding it.")
                yield text.removesuffix("\n") + "\n"
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        raise _refusal(b"", "They are not UTF-8 text. Return them in one piece, or decode them.") from None


def _bytes_as_part(data: bytes) -> Part:
    from holdall.documents import MEDIA_TYPES, kind_of

    kind = kind_of("", data)
    if kind in MEDIA_TYPES:
        return Media(kind, data)
    text = _as_utf8(data)
    if text is None:
        return Media(_UNKNOWN_BYTES, data)
    return Text(text)


def _content(file: Any) -> Any:
    """All of a buffer, wherever its writer left the position, or the rest of a file."""
    return file.getvalue() if hasattr(file, "getvalue") else file.read()


def _as_utf8(data: bytes) -> str | None:
    """The text, if these bytes are exactly that text."""
    if b"\0" in data:
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


class _Writer:
    """Writes one value as text, and collects the images and files that are inside it."""

    def __init__(self) -> None:
        self.media: list[Media] = []

    def write(self, value: object) -> str:
        try:
            table = as_table(value)
            if table is not None:
                return self._table_text(table)
            return self._json(value)
        except ToolError:
            raise
        except RecursionError:
            raise _refusal(value, "It contains itself, or is nested too deeply.") from None
        except Exception as error:
            raise _refusal(value, f"{type(error).__name__}: {error}") from error

    def _json(self, value: object) -> str:
        return json.dumps(self._plain(value), ensure_ascii=False, separators=(",", ":"))

    def _table_text(self, table: Table) -> str:
        """CSV takes half the tokens of JSON, so it is used wherever it can hold the table."""
        table = Table(table.names, [self._plain(column) for column in table.columns])
        is_flat = all(isinstance(cell, _SCALARS) for column in table.columns for cell in column)
        has_both_blanks = any("" in column and None in column for column in table.columns)
        if not is_flat or has_both_blanks or len(table.columns) < 2:
            return self._json(table.records())
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(table.names)
        writer.writerows(zip(*table.columns, strict=True))
        if "\r" in text.getvalue():  # The writer would not quote it, and a reader would take it for the end of a row.
            return self._json(table.records())
        return text.getvalue()

    def _plain(self, value: Any) -> Any:
        """`value` as nothing but dicts, lists, strings, numbers, booleans and None."""
        kind = type(value)
        if kind in _SCALARS:
            return value
        if kind is list:
            return [item if type(item) in _SCALARS else self._plain(item) for item in value]
        if kind is dict:
            return self._plain_dict(value)
        if isinstance(value, Media):
            self.media.append(value)
            return f"[Attachment {len(self.media)}: {value.name or value.mime}]"
        return self._plain(_simpler(value))

    def _plain_dict(self, value: dict[Any, Any]) -> Any:
        plain = {}
        for key, item in value.items():
            name = key if type(key) is str else self._key(key)
            plain[name] = item if type(item) in _SCALARS else self._plain(item)
        if len(plain) < len(value):  # Keys such as 1 and "1" are the same in JSON, so they are written as pairs.
            return [[self._plain(key), self._plain(item)] for key, item in value.items()]
        return plain

    def _key(self, key: object) -> str:
        plain = self._plain(key)
        if isinstance(plain, str):
            return plain
        return self._json(plain)


def _simpler(value: Any) -> Any:
    """The same data, one step closer to what JSON can hold."""
    kind = type(value)
    if kind.__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if any(base.__name__ == "ExtensionDtype" for base in kind.__mro__):  # The type of a pandas column
        return str(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return _simpler_bytes(bytes(value))
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, BaseException):
        return mask_secrets(f"{kind.__name__}: {value}")
    if isinstance(value, re.Pattern):  # It writes only its first 200 characters itself.
        return {"pattern": value.pattern, "flags": repr(re.RegexFlag(value.flags))}
    if isinstance(value, type):
        raise _refusal(value)
    table = as_table(value)
    if table is not None:
        return table.records()
    if library_of(value) == "numpy":
        return _simpler_numpy(value)
    return _simpler_object(value)


def _simpler_object(value: Any) -> Any:
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in kind.__attrs_attrs__}
    if hasattr(kind, "model_dump"):
        return _dump_model(value)
    if isinstance(value, SimpleNamespace) or kind.__name__ in ("CompletedProcess", "Namespace"):
        return vars(value)
    if isinstance(value, Mapping):
        return _simpler_mapping(value)
    if isinstance(value, io.IOBase) and value.readable():
        return _content(value)
    if kind.__module__ in _XML_MODULES and (hasattr(value, "tag") or hasattr(value, "getroot")):
        root = value.getroot() if hasattr(value, "getroot") else value
        return sys.modules[kind.__module__].tostring(root, encoding="unicode")
    for method in ("_asdict", "to_dict", "to_pylist", "as_py", "tolist", "to_list"):
        if hasattr(kind, method):
            return getattr(value, method)()
    if library_of(value) == "sqlite3" and kind.__name__ == "Row":
        return dict(zip(unique_names(value.keys()), value, strict=True))
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)  # The order of a set differs between processes.
    if isinstance(value, Iterator) or _is_plain_collection(value):
        return list(value)
    return _own_text(value)


def _simpler_mapping(value: Any) -> Any:
    """A query string or a form may have a key more than once, and a dict would keep only one of its values."""
    if hasattr(type(value), "getlist") and hasattr(type(value), "lists"):
        return dict(value.lists())
    pairs = list(value.multi_items() if hasattr(type(value), "multi_items") else value.items())
    as_dict = dict(pairs)
    return as_dict if len(as_dict) == len(pairs) else pairs


def _is_plain_collection(value: object) -> bool:
    """Whether its items are all there is to it. A parsed web page also has items, but is more than those."""
    return isinstance(value, Collection) and (isinstance(value, list | tuple) or not _defines_str(value))


def _dump_model(model: Any) -> Any:
    try:
        return model.model_dump(mode="json", by_alias=True)
    except ValueError:  # A field holds what pydantic cannot write, such as a table or binary data.
        return model.model_dump(by_alias=True)


def _simpler_bytes(data: bytes) -> Any:
    part = _bytes_as_part(data)
    if isinstance(part, Text):
        return part.text
    if isinstance(part, Media) and part.mime != _UNKNOWN_BYTES:
        return part
    import base64

    return {"base64": base64.b64encode(data).decode()}


def _simpler_numpy(value: Any) -> Any:
    if not hasattr(value, "dtype"):
        return _own_text(value)
    if value.dtype.names:
        if value.ndim:
            return list(value)
        return {name: value[name] for name in value.dtype.names}
    # `tolist` would turn times into bare numbers, and has no Python type for an extra-long float.
    if value.dtype.char in "MmgG":
        return list(value) if value.ndim else str(value)
    return value.tolist()


def _own_text(value: object) -> str:
    """How an object writes itself, as a path or a decimal number does, unless that is only a label or an excerpt."""
    if hasattr(type(value), "columns"):  # A table of a kind that is not known here, or one that is not yet computed.
        raise _refusal(value)
    text = str(value)
    if hasattr(value, "__fspath__"):
        return text
    attributes = _attributes(value)
    frame = text  # This becomes the text without the value's own strings, where dots are no sign of an excerpt.
    for item in attributes.values():
        if isinstance(item, str | bytes) and item:
            frame = frame.replace(repr(item), "''").replace(str(item), "''")
    if _NOT_THE_VALUE.search(frame):
        raise _refusal(value)
    if any(_is_left_out(name, item, text, is_repr=not _defines_str(value)) for name, item in attributes.items()):
        raise _refusal(value)
    return text


def _attributes(value: object) -> dict[str, Any]:
    attributes = dict(getattr(value, "__dict__", {}))
    for kind in type(value).__mro__:
        for name in vars(kind).get("__slots__", ()):
            if hasattr(value, name) and not name.startswith("__"):
                attributes[name] = getattr(value, name)
    return attributes


def _is_left_out(name: str, attribute: object, text: str, *, is_repr: bool) -> bool:
    """A `__str__` may spell an attribute in its own way. A `__repr__` that lacks one is only a label."""
    if isinstance(attribute, Sized) and len(attribute) > len(text):
        return True
    if name.startswith("_") or (type(attribute) in _SCALARS and not attribute):
        return False
    if is_repr:
        return str(attribute) not in text and repr(attribute) not in text
    return isinstance(attribute, list | tuple | dict | set) and len(str(attribute)) > 2 * len(text)


def _defines_str(value: object) -> bool:
    return any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])


def _refusal(value: object, why: str = "It must return text, JSON data, a table or Media.") -> ToolError:
    name = type(value).__qualname__
    if library_of(value) != "builtins":
        name = f"{library_of(value)}.{name}"
    return ToolError(f"The tool ran, but its result holds a value of type {name}, which cannot be stored whole. {why}")
