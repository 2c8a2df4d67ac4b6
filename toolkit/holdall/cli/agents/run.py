"""`holdall run`: one prompt, for pipes and scripts."""

import signal
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import click

from holdall.cli.agents.options import agent_options, ask_to_run, build_agent, session_options
from holdall.cli.common import counted, json_option, say, say_json
from holdall.errors import HoldallError, InvalidInput

if TYPE_CHECKING:
    from holdall import Context, Message

_BLOCK = 256 * 1024


@click.command()
@click.argument("prompt", nargs=-1)
@session_options
@click.option("--resume", is_flag=True, help="Go on with a run that stopped: --session's, or the latest.")
@json_option
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors on standard error.")
@agent_options
def run(
    prompt: tuple[str, ...],
    session: str | None,
    go_on: bool,
    source: str | None,
    resume: bool,
    as_json: bool,
    quiet: bool,
) -> None:
    """Run an agent on PROMPT and standard input. The answer goes to standard output, progress to standard error.

    Exit codes: 0 answered, 1 failed, 2 bad input or settings, 3 missing or wrong key, 4 try again later, 5 refused
    by the provider, 6 too large for the window, 7 stopped by a limit, 8 waiting for approval, 130 interrupted.
    """
    from holdall.cli.agents.turns import Turns, choose_session, note, outcome, show_progress, spending, start_from
    from holdall.runtime import Paused, RunStopped

    turns, show = Turns(), partial(show_progress, quiet=quiet)
    text, status, code, problem = "", "answered", 0, None
    waiting: list[dict[str, str]] = []
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # as on Ctrl-C: store what has finished
    click.get_current_context().call_on_close(partial(signal.signal, signal.SIGTERM, before))
    try:
        if resume and (prompt or source):
            raise InvalidInput("--resume takes no prompt and no --from. To add a message, use --continue.")
        with redirect_stdout(sys.stderr):  # what a tool prints is not the answer
            agent = build_agent(approve=turns.approve, middleware=[turns])
            session = choose_session(agent.workspace, session, go_on or resume)
            context = agent.context(session)
            message = None if resume else _message(" ".join(prompt), context)
            if source:
                start_from(agent, session, source, show)
            text = turns.take(agent, message, session, show, ask_to_run).text
    except (KeyboardInterrupt, click.Abort) as error:
        (status, code), problem = outcome(error), "Interrupted." + " Go on with --resume." * turns.began
    except HoldallError as error:
        (status, code), problem = outcome(error), str(error)
        text = error.result.text if isinstance(error, RunStopped) else ""
        if isinstance(error, Paused):
            waiting = [{"name": call.name, "arguments": call.arguments} for call in error.calls]
            problem += " Resume it on a terminal, or with --unattended."
    if as_json:
        facts = {"status": status, "text": text, "error": problem, "session": session, "steps": turns.steps}
        say_json(facts | {"usage": asdict(turns.usage), "waiting": waiting})
    elif text:
        say(text.removesuffix("\n"))
    if problem:
        say(f"Error: {problem}", err=True)
    if turns.began and not quiet:
        usage = turns.usage
        totals = [counted(turns.steps, "step"), counted(usage.input + usage.output, "token"), *spending(usage)]
        note(" · ".join([*totals * bool(turns.steps), f"session {session}"]), dim=True)
    sys.exit(code)


def _message(prompt: str, context: "Context") -> "Message":
    """The prompt with standard input. Large input streams to a file, so that the prompt itself stays whole."""
    import codecs
    from itertools import chain

    from holdall import tokens
    from holdall.messages import Media, Message, Text
    from holdall.tools.reading import MAX_IMAGE, MAX_PDF, kind_of, require_text

    head = _first_block()
    if not (prompt.strip() or head.strip()):
        raise InvalidInput('Give a prompt, as in: holdall run "What is in /files?"')
    parts: list[Text | Media] = [Text(prompt)] if prompt.strip() else []
    if "/" in (kind := kind_of("", head)):
        most = MAX_PDF if kind == "application/pdf" else MAX_IMAGE
        if len(data := head + sys.stdin.buffer.read(most)) > most:
            raise InvalidInput(f"Standard input ({kind}) is over the {most:,} bytes that models take.")
        parts.append(Media(kind, data))
    elif len(head) == _BLOCK or head.strip():
        require_text("Standard input", head)
        parts += [Text("Standard input:")] * bool(parts)
        text, limits = head.decode("utf-8-sig", "replace"), context.policy.limits(context.window, context.tokens)
        if len(head) < _BLOCK and tokens.count(prompt + text) < limits.offload_user * 0.7:
            parts.append(Text(text))
        else:
            blocks = chain([head], iter(partial(sys.stdin.buffer.read, _BLOCK), b""))
            pieces = codecs.iterdecode(blocks, "utf-8-sig", "replace")
            path, sketch = context.session.attachments.save_text(pieces, "stdin")
            parts.append(Text(sketch.preview(path, limits.preview), path))
    return Message("user", tuple(parts))


def _first_block() -> bytes:
    """A terminal is never read. A pipe is waited for, since its writer may be slow, but not in silence."""
    from threading import Timer

    from holdall.cli.agents.turns import note

    if not sys.stdin or sys.stdin.isatty():
        return b""
    hint = Timer(3, note, ["Waiting for standard input. If none is coming, add </dev/null"])
    hint.start()
    try:
        return sys.stdin.buffer.read(_BLOCK)
    finally:
        hint.cancel()
