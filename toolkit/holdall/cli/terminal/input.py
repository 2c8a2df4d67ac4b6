"""Chat's prompt: editing, history, pasting and completion."""

from collections.abc import Callable, Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import History, ThreadedHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.styles import Style

from holdall.cli.agents.turns import latest
from holdall.cli.common import literal
from holdall.errors import HoldallError
from holdall.history import Session
from holdall.history.titles import is_from_user
from holdall.workspace import Workspace

_ATTACH = "/attach "
_ABOUT_CHARACTERS = 70


class _EarlierMessages(History):
    """The user's messages in this conversation, or in the latest. No second copy outlives a deleted conversation."""

    def __init__(self, workspace: Workspace, session: Session) -> None:
        super().__init__()
        self._workspace = workspace
        self._session = session

    def load_history_strings(self) -> list[str]:
        try:
            session = self._session
            if not session.exists():
                session = self._workspace.session(latest(self._workspace))
            messages = [record.message for record in session.records() if record.message]
        except HoldallError:
            return []
        return [message.text for message in reversed(messages) if is_from_user(message)]

    def store_string(self, string: str) -> None:
        """The conversation's history has it."""


class _Commands(Completer):
    """Completes the names of commands and skills, and the path after /attach."""

    def __init__(self, commands: Callable[[], dict[str, str]]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if typed.startswith(_ATTACH):
            path = Document(typed.removeprefix(_ATTACH))
            yield from PathCompleter(expanduser=True).get_completions(path, complete_event)
        elif typed.startswith("/") and " " not in typed:
            for name, about in self._commands().items():
                command = f"/{name}"
                if command.lower().startswith(typed.lower()):
                    yield Completion(command, -len(typed), literal(command), literal(about[:_ABOUT_CHARACTERS]))


def prompt_session(
    workspace: Workspace, session: str, commands: Callable[[], dict[str, str]], status: Callable[[], str]
) -> PromptSession[str]:
    keys = KeyBindings()

    @keys.add("escape", "enter")
    def start_new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return PromptSession(
        [("bold", "> ")],
        prompt_continuation="  ",
        history=ThreadedHistory(_EarlierMessages(workspace, workspace.session(session))),
        completer=_Commands(commands),
        key_bindings=keys,
        bottom_toolbar=lambda: literal(status()),
        style=Style.from_dict({"bottom-toolbar": "noreverse ansibrightblack"}),
        enable_open_in_editor=True,
        enable_suspend=True,
        reserve_space_for_menu=4,
    )
