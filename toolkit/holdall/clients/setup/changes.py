"""Connecting and disconnecting: first as changes that can be shown, and then on disk."""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from holdall.clients.block import without_block
from holdall.clients.connection import Connection, read_text, readers_of, write_text
from holdall.clients.links import set_links
from holdall.clients.local_copy import copy_folder
from holdall.clients.setup.additions import KINDS, Addition, Container, Item, Member, WholeFile
from holdall.clients.setup.recipes import recipe_for
from holdall.errors import InvalidInput

_EMPTY_JSON = "{}\n"


class Changes:
    """What it takes to go from the client's present connection, if it has one, to `wanted`, or to none.

    Making one reads the files and writes nothing, so a file that cannot be parsed stops everything.
    """

    def __init__(self, present: Connection | None, wanted: Connection | None) -> None:
        self.added: list[Addition] = []
        self.removed: list[Addition] = []
        self.connection = wanted
        """`wanted`, with the note of all that was added for it."""
        self._present = present
        self._before: dict[str, str] = {}
        self._after: dict[str, str] = {}
        self._own = stored_additions(present) if present else []
        self._made = dict(present.made) if present else {}
        if wanted is None:
            self._remove_all_but([])
        else:
            self.connection = self._connect(wanted)
        self._take_back_blocks()
        self._require_writable()

    def apply(self) -> None:
        if self.connection:
            self.connection.save()  # first, so that `disconnect` can take back a connection that was half made
        for file, text in self._after.items():
            if text != self._before[file] or (not text and file in self._made and os.path.exists(file)):
                self._write(file, text)
        present = self._present
        if present and not self._keeps(present, "skill_folders", "workspace"):
            set_links(present, {})
            shutil.rmtree(copy_folder(present), ignore_errors=True)
        if self.connection:
            self.connection.save()
        elif present:
            for path in sorted(self._made, key=len, reverse=True):
                with suppress(OSError):  # a file, or a folder that the user or the client has filled
                    os.rmdir(path)
            present.delete()

    def _connect(self, wanted: Connection) -> Connection:
        recipe = recipe_for(wanted)
        self._remove_all_but(recipe.additions)
        for addition in recipe.additions:
            self._add(addition)
        for file in recipe.instruction_files:
            read_text(file)  # which refuses a file that memory cannot be added to
        for path in [*recipe.instruction_files[-1:], recipe.skill_folders[0]]:
            self._note_if_missing(path)
        self.connection = replace(
            wanted,
            instruction_files=[str(file) for file in recipe.instruction_files],
            skill_folders=[str(folder) for folder in recipe.skill_folders],
            additions=[{"kind": type(addition).__name__, **vars(addition)} for addition in self._own],
            made=self._made,
        )
        if self._present and self._keeps(self._present, "skill_folders", "workspace"):
            self.connection.links = self._present.links
        return self.connection

    def _add(self, addition: Addition) -> None:
        if addition.is_in(self._text(addition.file)):
            if addition in self._own or type(addition) in (Container, Item):  # the user may have written these too
                return
            if addition.is_holdalls_in(self._text(addition.file)):  # as in dotfiles from another machine
                if isinstance(addition, WholeFile):
                    self._after[addition.file] = addition.value
                self._own.append(addition)
                return
            place = ".".join(addition.path) or "This file"
            raise InvalidInput(
                f"{addition.file}: {place} is there already, and `holdall connect` did not write it. "
                "Remove or rename it, and try again. Nothing was changed."
            )
        self._note_if_missing(Path(addition.file))
        if isinstance(addition, Member) and not self._text(addition.file).strip():
            self._made.setdefault(addition.file, self._text(addition.file))
            self._after[addition.file] = _EMPTY_JSON
        for container in addition.containers():
            self._add(container)
        self._after[addition.file] = addition.add(self._text(addition.file))
        if addition not in self._own:
            self._own.append(addition)
        if not isinstance(addition, Container):
            self.added.append(addition)

    def _remove_all_but(self, wanted: list[Addition]) -> None:
        kept = wanted + [container for addition in wanted for container in addition.containers()]
        for addition in reversed(self._own.copy()):
            if addition in kept:
                continue
            self._own.remove(addition)
            text = self._text(addition.file)
            if addition.is_in(text):
                self._after[addition.file] = addition.remove(text)
                if not isinstance(addition, Container):
                    self.removed.append(addition)

    def _take_back_blocks(self) -> None:
        if self._present and not self._keeps(self._present, "instruction_files", "workspace"):
            for file in self._present.instruction_files:
                if readers_of(file) == {self._present.client}:
                    self._after[file] = without_block(self._text(file))

    def _require_writable(self) -> None:
        for file, text in self._after.items():
            if text != self._before[file] and os.path.exists(file) and not os.access(file, os.W_OK):
                raise InvalidInput(f"{file} is read-only. Nothing was changed.")

    def _keeps(self, present: Connection, *fields: str) -> bool:
        """Whether the new connection has these fields as the present one does."""
        return all(getattr(self.connection, name, None) == getattr(present, name) for name in fields)

    def _text(self, file: str) -> str:
        if file not in self._before:
            self._before[file] = read_text(file)
            self._after[file] = self._before[file]
        return self._after[file]

    def _note_if_missing(self, path: Path) -> None:
        for place in (path, *path.parents):
            if os.path.lexists(place):
                return
            self._made[str(place)] = None

    def _write(self, file: str, text: str) -> None:
        if file not in self._made or "".join(text.split()) not in ("", "{}"):
            is_new = not os.path.exists(file)
            write_text(file, text)
            if is_new:
                os.chmod(file, 0o600)  # the client may later keep a key there
        elif (blank := self._made[file]) is not None:
            write_text(file, blank)
        else:
            os.unlink(file)


def stored_additions(connection: Connection) -> list[Addition]:
    return [KINDS[stored["kind"]](stored["file"], stored["path"], stored["value"]) for stored in connection.additions]
