"""The file tools as a model sees them.

Their definitions are in every request, so each word counts. Whatever a result or an error can teach is left out.
Many runs call none of them, so each imports its code when it is first called.
"""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from holdall import tokens
from holdall.errors import HoldallError
from holdall.messages import Media
from holdall.storage.paths import fold, normalise
from holdall.tools.function import Function, Tool, tool
from holdall.workspace import Workspace

if TYPE_CHECKING:
    from holdall.tools.editing import Editor


def file_tools(workspace: Workspace, session: str | None, page_tokens: Callable[[], int]) -> list[Tool]:
    """One set for each conversation: it knows which files that one has read. No text passes `page_tokens()`."""
    own = _FileTools(workspace, session, page_tokens)
    return [
        _file_tool(own.read_file, unlisted=["outline"]),
        _file_tool(own.write_file, read_only=False),
        _file_tool(own.edit_file, read_only=False),
        _file_tool(own.ls),
        _file_tool(own.glob),
        _file_tool(own.grep, unlisted=["ignore_case", "offset"]),
        _file_tool(own.query, unlisted=["offset", "limit"]),
    ]


class _FileTools:
    def __init__(self, workspace: Workspace, session: str | None, page_tokens: Callable[[], int]) -> None:
        self._workspace = workspace
        self._files = workspace.files
        self._budget = page_tokens
        self._session = session
        self._lock = threading.Lock()
        self._made_editor: Editor | None = None

    @property
    def _editor(self) -> "Editor":
        from holdall.tools.editing import Editor

        with self._lock:
            if self._made_editor is None:
                self._made_editor = Editor(self._workspace, self._session)
            return self._made_editor

    def read_file(
        self, file_path: str, offset: int = 0, limit: int | None = None, outline: bool = False, raw: bool = False
    ) -> str | Media:
        """Read text, PDF or an image. offset: lines to skip."""
        from holdall.tools import reading

        if outline:
            return reading.outline(self._files, file_path, offset, budget=self._budget())
        shown = reading.read(self._workspace, file_path, offset, limit, budget=self._budget(), raw=raw)
        self._editor.saw(shown)
        return shown.content

    def write_file(self, file_path: str, content: str, append: bool = False) -> str:
        """Write a file."""
        if append:
            path = self._editor.append(file_path, content)
            return self._done(f"Appended to {path}.", path)
        path = self._editor.write(file_path, content)
        return self._done(f"Wrote {path}.", path)

    def edit_file(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> str:
        """Replace exact text."""
        path, count = self._editor.edit(file_path, old_string, new_string, replace_all)
        return self._done(f"Replaced {count:,} in {path}.", path)

    def ls(self, path: str = "/") -> str:
        """List a folder."""
        from holdall.tools import listing

        return listing.show_entries(listing.ls(self._files, path), self._budget())

    def glob(self, pattern: str, path: str = "/") -> str:
        """Find files."""
        from holdall.tools import listing
        from holdall.tools.ignoring import IgnoredFolders

        ignored = IgnoredFolders(self._files)
        entries = list(listing.glob(self._files, pattern, path, ignored))
        return listing.show_entries(entries, self._budget(), ignored.notes())

    def grep(
        self,
        pattern: str,
        path: str = "/",
        glob: str | None = None,
        ignore_case: bool = False,
        offset: int = 0,
        output_mode: Literal["content", "count", "files_with_matches", "matches"] = "content",
        context: int = 0,
    ) -> str:
        """Regex search. (?i) ignores case."""
        from holdall.tools import grep, grep_output

        found = grep.grep(
            self._files,
            pattern,
            path,
            glob,
            ignore_case=ignore_case,
            offset=offset,
            output_mode=output_mode,
            context=context,
            redact=self._workspace.redact,
        )
        text = grep_output.show(found, self._budget(), output_mode)
        return tokens.cut(text, self._budget())  # In a tiny budget, even one hit may be too long.

    def query(self, file_path: str, sql: str, offset: int | None = None, limit: int | None = None) -> str:
        """DuckDB SQL on a CSV, JSON, Parquet or log file, as the table data."""
        from holdall.tools.query.process import query

        # A model copies both offset and limit from a pointer, though the offset alone finds the message.
        return query(self._files, file_path, sql, budget=self._budget(), offset=offset)

    def _done(self, what: str, path: str) -> str:
        held_back = self._editor.take_note(path)
        return f"Not all of your change to {path} was made. {held_back}" if held_back else what


def _file_tool(method: Function, *, read_only: bool = True, unlisted: list[str] | None = None) -> Tool:
    """`unlisted` arguments work, but cost no tokens: a result names each when it is of use."""
    made = tool(method, read_only=read_only, order_by=_file_of)
    parameters = dict(made.spec.parameters)
    listed = {name: schema for name, schema in parameters["properties"].items() if name not in (unlisted or ())}
    parameters["properties"] = {name: _shortest(schema) for name, schema in listed.items()}
    return replace(made, spec=replace(made.spec, parameters=parameters))


def _shortest(schema: Mapping[str, Any]) -> dict[str, Any]:
    """An argument that may be left out needs no default in its schema, and no word that it may be null."""
    if "anyOf" in schema:
        schema = schema["anyOf"][0]
    return {key: value for key, value in schema.items() if key != "default"}


def _file_of(arguments: Mapping[str, Any]) -> str:
    path = str(arguments.get("file_path") or arguments.get("path") or "/")
    try:
        return fold(normalise(path))  # Some disks ignore letter case.
    except HoldallError:
        return path
