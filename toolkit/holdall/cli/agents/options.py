"""The options of every command that runs an agent, and the agent that they, the environment and holdall.toml make."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from select import select
from threading import Lock
from types import ModuleType
from typing import TYPE_CHECKING, Any

import click

from holdall.cli.common import (
    COUNT,
    Command,
    can_ask,
    config_option,
    kept_option,
    literal,
    open_workspace,
    say,
    settings,
    workspace_option,
)
from holdall.errors import InvalidInput, Pause

if TYPE_CHECKING:
    from holdall import Agent, Model, Mount, Tool

_FILE = click.Path(exists=True, dir_okay=False)
_PLACE: dict[str, Any] = {"type": click.Path(), "metavar": "[/AT=]DIR[:rw]"}
_OPTIONS = [
    kept_option("-m", "--model", envvar="HOLDALL_MODEL", metavar="PROVIDER:NAME", help="By default HOLDALL_MODEL."),
    kept_option("--window", envvar="HOLDALL_WINDOW", **COUNT, help="Tokens. By default HOLDALL_WINDOW, or as known."),
    kept_option("--instructions", metavar="TEXT", help="The start of the system prompt."),
    kept_option("--tools", type=_FILE, multiple=True, help="A Python file whose functions are tools. Repeatable."),
    kept_option("--mcp", type=_FILE, multiple=True, help="A JSON file with mcpServers. Repeatable."),
    kept_option("--mount", **_PLACE, multiple=True, help="A folder or URL for the agent to read. Repeatable."),
    kept_option("--execute/--no-execute", default=None, help="Let the agent ask to run shell commands."),
    kept_option("--unattended", is_flag=True, help="Let the agent run shell commands without asking."),
    kept_option("--max-steps", **COUNT, help="Stop after this many model calls."),
    kept_option("--max-tokens", **COUNT, help="Stop after this many tokens of input and output."),
    config_option,
    workspace_option,
]
_asking = Lock()


def agent_options(command: Command) -> Command:
    """Add the options that `build_agent` reads. The command's function gets no argument for them."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def session_options(command: Command) -> Command:
    name = click.option("-s", "--session", metavar="NAME", help="The conversation to start or go on with.")
    go_on = click.option("-c", "--continue", "go_on", is_flag=True, help="Go on with the latest conversation.")
    source = click.option("--from", "source", metavar="NAME", help="Start from that conversation's handoff.")
    return name(go_on(source(command)))


def ask_to_run(command: str) -> bool:
    """Show a shell command whole, and ask. With no terminal to ask on, or on Ctrl-C, the run pauses."""
    if not can_ask():
        raise Pause
    lines = command.count("\n") + 1
    question = f"Run {'this command' if lines == 1 else f'all {lines} lines'}? [y/N]: "
    with _asking:
        try:
            answer = _answer(f"{_framed(command)}\n{question}")
        except KeyboardInterrupt:
            answer = ""
    if not answer:
        say(err=True)
        raise Pause
    return answer.strip().lower() in ("y", "yes")


def build_agent(*, approve: Callable[[str], bool] = ask_to_run, **overrides: Any) -> "Agent":
    """The agent of the current command. `overrides` are `Agent`'s arguments. MCP servers stop when the command ends."""
    from holdall.runtime import Agent, Subagent

    flags, file = click.get_current_context().meta, settings(for_agent=True)
    chosen = file | flags | overrides
    if not chosen.get("model"):
        raise InvalidInput("Name a model as provider:name, with --model, HOLDALL_MODEL or `model` in holdall.toml.")
    workspace = open_workspace(mounts=_mounts(flags.get("mount", ())))
    files = dict.fromkeys(map(os.path.realpath, [*file.get("tools", ()), *flags.get("tools", ())]))
    tools = [made for path in files for made in _load_tools(Path(path))]
    for servers in filter(None, [file.get("mcp") and {"mcpServers": file["mcp"]}, *flags.get("mcp", ())]):
        from holdall.integrations.mcp_client import mcp_tools

        tools += click.get_current_context().with_resource(mcp_tools(servers))
    if flags.get("execute", flags.get("unattended") or file.get("execute")):
        from holdall.tools.execute import execute_tool

        tools.append(execute_tool(workspace, approve=(lambda _: True) if flags.get("unattended") else approve))
    names = [made.name for made in tools]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InvalidInput(f"More than one tool is named {', '.join(twice)}. Rename or remove one.")
    plain = ("window", "instructions", "max_steps", "max_tokens", "exclude_tools", "policy")
    arguments = {key: chosen[key] for key in plain if key in chosen}
    if (policy := file.get("policy")) and policy.summariser:
        arguments["policy"] = replace(policy, summariser=model_named(policy.summariser))
    subagents = [
        Subagent(name, **table | {"model": table.get("model") and model_named(table["model"])})
        for name, table in file.get("subagents", {}).items()
    ]
    arguments |= {"workspace": workspace, "tools": tools, "subagents": subagents} | overrides
    arguments["model"] = model_named(chosen["model"])
    return Agent(**arguments)


def model_named(name: "str | Model") -> "Model":
    """A model, with the file's settings for its provider. An address in the environment beats the file's."""
    from holdall.models import resolve
    from holdall.models.adapter import Adapter

    model = resolve(name)
    if not (isinstance(name, str) and isinstance(model, Adapter)):
        return model
    table = settings(for_agent=True).get("providers", {}).get(model.provider, {})
    url, variable = table.get("base_url"), table.get("api_key_env")
    if url and os.environ.get(model.url_variable):
        url = variable = None  # that key is for the file's address alone
    if variable and not os.environ.get(variable):
        raise InvalidInput(f"Set {variable} to use {model.name}.")
    return type(model)(
        model.model, base_url=url, api_key=os.environ.get(variable or ""), settings=table.get("settings")
    )


def _answer(question: str) -> str:
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the question is no answer to it
    click.echo(question, nl=False, err=True)
    while sys.platform != "win32" and not select([sys.stdin], [], [], 0.1)[0]:
        pass  # a plain read misses a Ctrl-C that comes just before it
    return str(sys.stdin.readline())


def _framed(command: str) -> str:
    """Each row has a margin and is folded here, so that no text can pose as a question or hide in blank space."""
    from rich.cells import chop_cells

    rows, width = [], max(shutil.get_terminal_size().columns - 8, 20)
    for number, line in enumerate(command.split("\n"), 1):
        shown = re.sub(" {41,}", lambda run: f" ‹{len(run[0])} spaces› ", literal(line))
        for fold, piece in enumerate(chop_cells(shown, width) or [""]):
            rows.append(f"{'' if fold else number:>4} │ {piece}")
    if len(rows) > shutil.get_terminal_size().lines - 2:
        rows.append(f"The command takes {len(rows)} rows. Scroll up to read its start.")
    return "\n".join(rows)


def _mounts(given: Sequence[str]) -> "dict[str, Mount]":
    from holdall.storage import Mount
    from holdall.storage.paths import STANDARD

    mounts: dict[str, Mount] = {}
    for spec in given:
        location = spec.removesuffix(":rw")
        at, _, named = location.partition("=")
        if named and not ("://" in at or os.path.isdir(location)):
            location = named
        elif (at := "/" + os.path.basename(os.path.abspath(location))) in (*STANDARD, *mounts, "/"):
            raise InvalidInput(f"{at} is taken. Say where to mount it, as in --mount /data={spec}")
        mounts[at] = Mount(location, writable=spec.endswith(":rw"))
    return mounts


def load_python(path: Path) -> ModuleType:
    """From its source alone: that, and no cached bytecode beside it, is what the user has read and agreed to."""
    import traceback
    from importlib.util import find_spec

    sys.path.append(str(path.parent))  # for its siblings; last, so that they shadow nothing
    name = path.stem.replace(".", "_")  # under its own name, workers in other processes can import it too
    if name in sys.modules or getattr(find_spec(name), "origin", "") != str(path):
        name += f"_{len(sys.path)}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        raise InvalidInput(f"{path}{f':{lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from error
    return module


def _load_tools(path: Path) -> "list[Tool]":
    """What the file lists in `__all__`, or else the public functions that it defines and its `Tool`s."""
    import inspect

    from holdall.tools import Tool, tool

    module = load_python(path)
    try:
        listed = [getattr(module, key) for key in getattr(module, "__all__", ())]
    except AttributeError as error:
        raise InvalidInput(f"{path}: __all__ is wrong: {error}") from None
    public = [value for key, value in vars(module).items() if not key.startswith("_")]
    made = [value for value in public if isinstance(value, Tool)]
    own = [value for value in public if inspect.isroutine(value) and inspect.getmodule(value) is module]
    if not (found := listed or [*made, *(f for f in own if f not in [wrapped.function for wrapped in made])]):
        raise InvalidInput(f"{path} defines no public function to use as a tool.")
    return [*map(tool, found)]
