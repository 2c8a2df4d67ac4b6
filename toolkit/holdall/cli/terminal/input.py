"""Chat's prompt: editing, history, pasting and completion."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import History, ThreadedHistory
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.styles import Style

from holdall.cli.agents.turns import latest
from holdall.cli.common import literal
from holdall.errors import HoldallError
from holdall.history import Session
from holdall.workspace import Workspace


class _Typed(History):
    """The user's messages in this conversation, or in the latest. No second copy outlives a deleted conversation."""

    def __init__(self, workspace: Workspace, session: Session) -> None:
        super().__init__()
        self._workspace, self._session = workspace, session

    def load_history_strings(self) -> list[str]:
        with suppress(HoldallError):
            session = self._session if self._session.exists() else self._workspace.session(latest(self._workspace))
            messages = (record.message for record in session.records())
            return [m.text for m in messages if m and m.role == "user" and not m.synthetic][::-1]
        return []

    def store_string(self, string: str) -> None:
        pass


class _Commands(Completer):
    def __init__(self, commands: Callable[[], dict[str, str]]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor.lower()
        if typed.startswith("/") and " " not in typed:
            for name, about in self._commands().items():
                if f"/{name}".lower().startswith(typed):
                    yield Completion(f"/{name}", -len(typed), literal(f"/{name}"), literal(about[:70]))


def prompt_session(
    workspace: Workspace, session: str, commands: Callable[[], dict[str, str]], status: Callable[[], str]
) -> PromptSession[str]:
    keys = KeyBindings()
    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    return PromptSession(
        [("bold", "> ")],
        prompt_continuation="  ",
        history=ThreadedHistory(_Typed(workspace, workspace.session(session))),
        completer=_Commands(commands),
        key_bindings=keys,
        bottom_toolbar=lambda: literal(status()),
        style=Style.from_dict({"bottom-toolbar": "noreverse ansibrightblack"}),
        enable_open_in_editor=True,
        enable_suspend=True,
        reserve_space_for_menu=4,
    )
