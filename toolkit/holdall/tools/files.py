"""The file tools as a model sees them. Their docstrings are in every request, so each word counts."""

from collections.abc import Callable, Mapping
from typing import Any

from holdall import tokens
from holdall.errors import HoldallError
from holdall.messages import Media
from holdall.storage.paths import normalise
from holdall.tools import grep, listing, reading
from holdall.tools.editing import Editor
from holdall.tools.function import Tool, tool
from holdall.workspace import Workspace


def file_tools(workspace: Workspace, session: str | None, page_tokens: Callable[[], int]) -> list[Tool]:
    """One set for each conversation: it knows which files that one has read. No text passes `page_tokens()`."""
    own = _FileTools(workspace, session, page_tokens)
    writers = (own.write_file, own.edit_file)
    methods = (own.read_file, *writers, own.ls, own.glob, own.grep)
    return [tool(method, read_only=method not in writers, order_by=_file_of) for method in methods]


class _FileTools:
    def __init__(self, workspace: Workspace, session: str | None, page_tokens: Callable[[], int]) -> None:
        self.workspace, self.files, self.budget = workspace, workspace.files, page_tokens
        self.editor = Editor(workspace, session)

    def read_file(
        self, file_path: str, offset: int = 0, limit: int | None = None, outline: bool = False
    ) -> str | Media:
        """Read a page of text, an image or a PDF. offset: lines to skip, or one a result gave. limit: most lines. \
outline: list Markdown headings instead."""
        if outline:
            return reading.outline(self.files, file_path, offset, budget=self.budget())
        content, info, page = reading.read(self.workspace, file_path, offset, limit, budget=self.budget())
        if page:
            self.editor.saw(info, page)
        return content

    def write_file(self, file_path: str, content: str, append: bool = False) -> str:
        """Create a file, append to one, or replace one that you have read in full."""
        (self.editor.append if append else self.editor.write)(file_path, content)
        return f"{'Appended to' if append else 'Wrote'} {normalise(file_path)}."

    def edit_file(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> str:
        """Replace exact text in a file. old_string must occur once, unless replace_all."""
        count = self.editor.edit(file_path, old_string, new_string, replace_all)
        return f"Replaced {count:,} in {normalise(file_path)}."

    def ls(self, path: str = "/") -> str:
        """List a folder."""
        return listing.show_entries(listing.ls(self.files, path), self.budget())

    def glob(self, pattern: str, path: str = "/") -> str:
        """Find files under path by name, as in *.md or src/**/*.{js,ts}."""
        return listing.show_entries(list(listing.glob(self.files, pattern, path)), self.budget())

    def grep(
        self, pattern: str, path: str = "/", glob: str | None = None, ignore_case: bool = False, offset: int = 0
    ) -> str:
        """Search a file or folder for a regex. Shows numbered lines; read_file opens line N at offset N-1."""
        found = grep.grep(self.files, pattern, path, glob, ignore_case=ignore_case, offset=offset)
        text = grep.show(found, self.budget())
        return tokens.cut(text, self.budget())  # in a tiny budget, even one hit may be too long


def _file_of(arguments: Mapping[str, Any]) -> str:
    path = str(arguments.get("file_path") or arguments.get("path") or "/")
    try:
        return normalise(path).casefold()  # some disks ignore letter case
    except HoldallError:
        return path
