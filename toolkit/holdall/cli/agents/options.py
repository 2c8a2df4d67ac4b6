"""The options of every command that runs an agent, and the agent that they, the environment and holdall.toml make."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import click

from holdall.cli.common import COUNT, Command, config_option, kept_option, open_workspace, settings, workspace_option
from holdall.errors import InvalidInput

if TYPE_CHECKING:
    from holdall import Agent, Model, Mount, Subagent, Tool, Workspace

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
_PLAIN_SETTINGS = ("window", "instructions", "max_steps", "max_tokens", "exclude_tools", "policy")
"""These go from the options or holdall.toml to `Agent` as they are."""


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


def build_agent(*, approve: Callable[[str], bool], default_model: "Model | None" = None, **more: Any) -> "Agent":
    """The agent of the current command, in the chosen user's space. MCP servers stop when the command ends.

    Args:
        approve: Decides whether a shell command may run.
        default_model: Used if no model is named.
        more: Further arguments for `Agent`.
    """
    from holdall.runtime import Agent

    flags = click.get_current_context().meta
    file = settings(for_agent=True)
    chosen = file | flags
    model = chosen.get("model") or default_model
    if not model:
        raise InvalidInput("Name a model as provider:name, with --model, HOLDALL_MODEL or `model` in holdall.toml.")

    workspace = open_workspace(mounts=_mounts(flags.get("mount", ()))).for_user(None)
    tools = [*_python_tools(file, flags), *_mcp_tools(file, flags), *_shell_tool(file, flags, workspace, approve)]
    _refuse_same_names(tools)

    arguments = {key: chosen[key] for key in _PLAIN_SETTINGS if key in chosen}
    policy = file.get("policy")
    if policy and policy.summariser:
        arguments["policy"] = replace(policy, summariser=model_named(policy.summariser))
    return Agent(model_named(model), workspace, tools=tools, subagents=_subagents(file), **arguments, **more)


def model_named(name: "str | Model") -> "Model":
    """A model, with the file's settings for its provider. An address in the environment beats the file's."""
    from holdall.models import resolve
    from holdall.models.adapter import Adapter

    model = resolve(name)
    if not (isinstance(name, str) and isinstance(model, Adapter)):
        return model
    table = settings(for_agent=True).get("providers", {}).get(model.provider, {})
    url = table.get("base_url")
    key_variable = table.get("api_key_env")
    if url and os.environ.get(model.url_variable):
        url = None
        key_variable = None  # That key is meant for the file's address, and must not go to another.

    key = None
    if key_variable:
        key = os.environ.get(key_variable)
        if not key:
            raise InvalidInput(f"Set {key_variable} to use {model.name}.")
    return type(model)(model.model, base_url=url, api_key=key, settings=table.get("settings"))


def load_python(path: Path) -> ModuleType:
    """Run a file as a module. Cached bytecode is never used, since the user has agreed only to the source."""
    import traceback

    sys.path.append(str(path.parent))  # It may import the files beside it. They come last, so they shadow nothing.
    module = ModuleType(_module_name(path))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        place = str(path)
        for frame in traceback.extract_tb(error.__traceback__):
            if frame.filename == str(path):
                place = f"{path}:{frame.lineno}"
        raise InvalidInput(f"{place}: {type(error).__name__}: {error}") from error
    return module


def _module_name(path: Path) -> str:
    """The file's own name if that is free, because workers in other processes can then import it too."""
    from importlib.util import find_spec

    name = path.stem.replace(".", "_")
    if name not in sys.modules:
        found = find_spec(name)
        if found and found.origin == str(path):
            return name
    return f"{name}_{len(sys.path)}"


def _python_tools(file: dict[str, Any], flags: dict[str, Any]) -> "list[Tool]":
    named = [*file.get("tools", ()), *flags.get("tools", ())]
    tools = []
    for path in dict.fromkeys(map(os.path.realpath, named)):
        tools += _tools_in(Path(path))
    return tools


def _tools_in(path: Path) -> "list[Tool]":
    """What the file lists in `__all__`, or else its `Tool`s and the public functions that it defines."""
    import inspect

    from holdall.tools import Tool, tool

    module = load_python(path)
    try:
        listed = [getattr(module, name) for name in getattr(module, "__all__", ())]
    except AttributeError as error:
        raise InvalidInput(f"{path}: __all__ is wrong: {error}") from None
    if listed:
        return [tool(value) for value in listed]

    public = [value for name, value in vars(module).items() if not name.startswith("_")]
    tools = [value for value in public if isinstance(value, Tool)]
    wrapped = [made.function for made in tools]
    for value in public:
        if inspect.isroutine(value) and inspect.getmodule(value) is module and value not in wrapped:
            tools.append(tool(value))
    if not tools:
        raise InvalidInput(f"{path} defines no public function to use as a tool.")
    return tools


def _mcp_tools(file: dict[str, Any], flags: dict[str, Any]) -> "list[Tool]":
    configurations = list(flags.get("mcp", ()))
    if file.get("mcp"):
        configurations.insert(0, {"mcpServers": file["mcp"]})
    if not configurations:
        return []
    from holdall.integrations.mcp_client import mcp_tools

    tools: list[Tool] = []
    for servers in configurations:
        tools += click.get_current_context().with_resource(mcp_tools(servers))
    return tools


def _shell_tool(
    file: dict[str, Any], flags: dict[str, Any], workspace: "Workspace", approve: Callable[[str], bool]
) -> "list[Tool]":
    is_unattended = flags.get("unattended")
    is_wanted = flags.get("execute", is_unattended or file.get("execute"))
    if not is_wanted:
        return []
    from holdall.tools.execute import execute_tool

    if is_unattended:
        return [execute_tool(workspace, approve=lambda _: True)]
    return [execute_tool(workspace, approve=approve)]


def _refuse_same_names(tools: "list[Tool]") -> None:
    names = [tool.name for tool in tools]
    repeated = sorted({name for name in names if names.count(name) > 1})
    if repeated:
        raise InvalidInput(f"More than one tool is named {', '.join(repeated)}. Rename or remove one.")


def _subagents(file: dict[str, Any]) -> "list[Subagent]":
    from holdall.runtime import Subagent

    subagents = []
    for name, table in file.get("subagents", {}).items():
        subagent = Subagent(name, **table)
        if subagent.model:
            subagent = replace(subagent, model=model_named(subagent.model))
        subagents.append(subagent)
    return subagents


def _mounts(given: Sequence[str]) -> "dict[str, Mount]":
    from holdall.storage import Mount
    from holdall.storage.paths import STANDARD

    mounts: dict[str, Mount] = {}
    for option in given:
        location = option.removesuffix(":rw")
        at, _, after_sign = location.partition("=")
        is_sign_in_name = "://" in at or os.path.isdir(location)
        if after_sign and not is_sign_in_name:
            location = after_sign
        else:
            at = "/" + os.path.basename(os.path.abspath(location))
            if at in (*STANDARD, *mounts, "/"):
                raise InvalidInput(f"{at} is taken. Say where to mount it, as in --mount /data={option}")
        mounts[at] = Mount(location, writable=option.endswith(":rw"))
    return mounts
