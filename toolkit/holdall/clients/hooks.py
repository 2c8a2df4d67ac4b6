"""What happens as a client starts or ends a turn. Slow work gets a process of its own, which may outlast the wait."""

from collections.abc import Callable

from holdall.clients import local_copy, outages
from holdall.clients.connection import Connection
from holdall.clients.delivery import Delivery, deliver, read
from holdall.errors import HoldallError
from holdall.workspace import Workspace

COPY_PATIENCE_SECONDS = 4.0
"""How long a start waits for the local copy of a remote workspace that does answer."""
SYNC_PATIENCE_SECONDS = 2.5
_ERROR_BYTES = 1_000


def start(connection: Connection, open_workspace: Callable[[], Workspace]) -> Delivery:
    """Give the client the present memory and skills or, in an outage, the last copy of them."""
    if not connection.remote:
        return deliver(connection, read(open_workspace(), connection))
    reason = None
    try:
        if not _run(connection, ["hook", "start", connection.client, "--copy"], COPY_PATIENCE_SECONDS):
            reason = "It did not answer in time."
    except (HoldallError, OSError) as error:
        reason = str(error)
    content = local_copy.load(connection)
    delivery = deliver(connection, content) if content else Delivery()
    if reason is not None:
        delivery.warnings.append(f"Holdall cannot read {connection.workspace}, so its last copy is in use. {reason}")
    return delivery


def end(connection: Connection) -> None:
    """Archive what is new, if the user has agreed to that."""
    if not connection.history:
        return
    try:
        _run(connection, ["sessions", "sync", "--hook", connection.client], SYNC_PATIENCE_SECONDS)
    except HoldallError as error:
        raise HoldallError(f"Not all was archived. {error}") from None


def check(connection: Connection) -> None:
    """Raise what keeps the client's own commands from opening its workspace, such as a holdall.toml with no consent."""
    _run(connection, ["hook", "start", connection.client, "--check"], COPY_PATIENCE_SECONDS)


def _run(connection: Connection, words: list[str], patience: float) -> bool:
    """Start one of Holdall's commands, and return whether it ended in time. In an outage, do not wait at all."""
    # Late, since the start of a local workspace needs neither.
    from subprocess import DEVNULL, Popen, TimeoutExpired
    from tempfile import TemporaryFile

    last = local_copy.load(connection) if connection.remote else None
    with TemporaryFile() as errors:
        command = connection.command(*words)
        process = Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=errors, start_new_session=True)
        if last and not outages.all_answer(last.answer_times):
            return False
        try:
            failed = process.wait(patience)
        except TimeoutExpired:
            return False
        if failed:
            errors.seek(0)
            raise HoldallError(errors.read(_ERROR_BYTES).decode(errors="replace").strip())
    return True
