"""One file's text for the prompt, and reading it again only when it may have changed."""

import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from holdall.errors import Forbidden, HoldallError
from holdall.memory.page import MAX_BYTES
from holdall.memory.stamps import parse_stamp
from holdall.storage import Excluded, Info
from holdall.storage.paths import MEMORIES, join, name_of
from holdall.storage.watch import Watch

NAME = "AGENTS.md"
OTHER_NAMES = ("CLAUDE.md", "GEMINI.md")
"""What other programs call that file. They are read where there is no AGENTS.md beside them."""
MAIN = join(MEMORIES, NAME)
UNCONFIRMED = join(MEMORIES, "unconfirmed.md")

_LOWER_CASE_NAMES = [name.lower() for name in (NAME, *OTHER_NAMES)]
_CODE_OR_COMMENT = re.compile(r"^ *(`{3,}|~{3,}).*?(?:^ *\1|\Z)|`[^`\n]*`|<!--.*?(?:-->|\Z)", re.DOTALL | re.MULTILINE)
_MENTION = re.compile(r"(?<![^\s(])@((?:\\ |[^\s()<>\"'])+)")
_FILE_NAME = re.compile(
    r"[~.]*/.*|.*\.(?:md|markdown|mdc|txt|rst|json|ya?ml|toml)|(?:.*/)?\.\w.*|.+/.+\.[a-z]+|(?-i:README|CONTRIBUTING)",
    re.IGNORECASE,
)
"""What tells an import from a person's handle, a decorator or a package such as @types/node."""
_EXPIRY_COMMENT = re.compile(r"<!--((?:[^>\n]{0,300},)? *(?:until|expires):? +\d[^>\n]{0,300})-->", re.IGNORECASE)


class Kind(Enum):
    STANDING = auto()
    PROJECT = auto()
    """It holds only under its own folder."""
    LISTING = auto()
    """The list of the other notes. Its path is their folder."""
    UNCONFIRMED = auto()


class Document(NamedTuple):
    path: str
    """Where the agent can read it."""
    text: str
    kind: Kind = Kind.STANDING
    warnings: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    """Each `@path` in it, as written."""


def warning(text: str) -> Document:
    return Document("", "", warnings=(text,))


def unreadable(cause: object) -> Document:
    return warning(f"Some memory cannot be read: {cause}")


def decode(path: str, data: bytes, kind: Kind = Kind.STANDING) -> Document:
    """`data` is the start of the file: up to one byte more than the limit."""
    if b"\0" in data:
        return warning(f"{path} is left out of memory: it is not UTF-8 text. Save it as UTF-8.")
    text = data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
    warnings = []
    if len(data) > MAX_BYTES:
        warnings.append(f"{path} is over {MAX_BYTES:,} bytes. What follows is left out of the prompt.")
        text = text.rpartition("\n")[0] + f"\n[{warnings[0]}]"
    elif "\ufffd" in text:
        warnings.append(f"{path} has characters that are not UTF-8, which the model cannot read. Save it as UTF-8.")
    for comment in _EXPIRY_COMMENT.findall(text):
        if parse_stamp(comment) is None:
            warnings.append(f"In {path}, <!--{comment}--> ends nothing. Write it as <!-- until YYYY-MM-DD -->.")
    imports = () if kind is Kind.UNCONFIRMED else _imports(text)
    return Document(path, text.rstrip(), kind, tuple(warnings), imports)


def _imports(text: str) -> tuple[str, ...]:
    if "@" not in text:
        return ()
    mentions = _MENTION.findall(_CODE_OR_COMMENT.sub(" ", text))
    names = (mention.rstrip(".,;:!?*").replace("\\ ", " ") for mention in mentions)
    return tuple(dict.fromkeys(name for name in names if _FILE_NAME.fullmatch(name)))


def is_instruction_file(name: str, is_dir: bool = False) -> bool:
    return not is_dir and name.lower() in _LOWER_CASE_NAMES


def instruction_files(listed: Iterable[Info]) -> list[Info]:
    """A folder's AGENTS.md, or else its CLAUDE.md and GEMINI.md. Any letter case will do, and capitals win."""
    by_name: dict[str, Info] = {}
    for info in sorted(listed):
        if is_instruction_file(name_of(info.path), info.is_dir):
            by_name.setdefault(name_of(info.path).lower(), info)
    if NAME.lower() in by_name:
        return [by_name[NAME.lower()]]
    return [by_name[name] for name in sorted(by_name)]


class Watched:
    """The documents that `load` makes of the watched files. It is given each file with its path under `at`."""

    def __init__(self, at: str, watch: Watch, load: Callable[[list[Info]], Iterable[Document]]) -> None:
        self.watch = watch
        self._at = at
        self._load = load
        self._documents: tuple[Document, ...] = ()
        self._faults: tuple[Document, ...] = ()

    def current(self) -> tuple[Document, ...]:
        if self.watch.changed():
            self._reload()
        return self._documents + self._faults

    def _reload(self) -> None:
        faults = [f"{join(self._at, path) or NAME} {why}" for path, why in self.watch.faults.items()]
        found = [info._replace(path=join(self._at, path)) for path, info in sorted(self.watch.found.items())]
        try:
            self._documents = tuple(self._load(found))
        except Excluded:  # a plan keeps the file from this step, as it was meant to
            self._documents = ()
        except (HoldallError, OSError) as error:
            if isinstance(error, Forbidden):  # but an outage must not make the agent forget what it has read
                self._documents = ()
            faults.append(str(error))
            self.watch.retry()
        self._faults = tuple(map(unreadable, faults))
