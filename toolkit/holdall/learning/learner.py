"""One pass over the conversations that have not been learnt from."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from holdall.context.policy import DEFAULT_WINDOW
from holdall.errors import InvalidInput, ModelError, Unavailable
from holdall.learning.asking import MOST_PROPOSALS, PROPOSE, Question, ask_about, proposals_in
from holdall.learning.checks import Checker, Dropped
from holdall.learning.reading import Reading, Said, transcript
from holdall.memory import Proposal
from holdall.memory.review import PROPOSALS
from holdall.memory.store import DEFAULT_BUDGET
from holdall.messages import Json, Message, Usage, user
from holdall.models import catalog, resolve
from holdall.models.adapter import Adapter
from holdall.request import Model, Request
from holdall.tokens import count
from holdall.workspace import Workspace

LARGEST_WINDOW = 64_000
"""No more of a model's window is used. In longer requests, models overlook more."""
SMALLEST_WINDOW = 4_000
CONVERSATION_SHARE = 0.4
BACKGROUND_SHARE = 0.3
"""For memory, skills and earlier proposals. The rest of the window is left for the guide and the reply."""
EXPECTED_REPLY_TOKENS = 800
EARLIER_REQUESTS = 30
_PAUSES_IN_SECONDS = (2, 10, 30)

_REMINDER = f"Answer with one call of `{PROPOSE.name}`, with valid JSON and fewer proposals. The list may be empty."


class Estimate(NamedTuple):
    """How much a `Learner` has to read, and what that will cost."""

    conversations: int
    requests: int
    usage: Usage
    """Its `cost` is None where the model's price is not known."""


@dataclass(slots=True)
class Learnt:
    """What a `Learner` has proposed so far, and what it dropped."""

    proposals: list[Proposal] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)
    requests: int = 0
    """How many batches of conversations are done."""
    usage: Usage = field(default_factory=Usage)


class Learner:
    """Nothing is sent to the model before `run`.

    Args:
        window: The model's window in tokens, where it does not say.
        budget: Memory's budget in tokens. New facts that would pass it are dropped.
        again: Read every conversation, also those that were learnt from.
    """

    def __init__(
        self,
        workspace: Workspace,
        model: str | Model,
        *,
        window: int | None = None,
        budget: int = DEFAULT_BUDGET,
        again: bool = False,
    ) -> None:
        self._workspace = workspace.for_user(None)
        self._model = resolve(model)
        self._budget = budget
        self._again = again
        window = window or getattr(self._model, "window", None) or DEFAULT_WINDOW
        if window < SMALLEST_WINDOW:
            raise InvalidInput(f"Learning needs a window of at least {SMALLEST_WINDOW:,} tokens, not {window:,}.")
        self._window = min(window, LARGEST_WINDOW)
        self._batch_tokens = int(self._window * CONVERSATION_SHARE)

    def estimate(self) -> Estimate:
        """What `run` would read and cost. It asks no model."""
        reading = Reading(self._workspace, again=self._again)
        conversations: set[str] = set()
        requests = 0
        tokens = 0
        overhead = 0
        for batch in reading.batches(self._batch_tokens):
            size = count(transcript(batch))
            if not requests:
                overhead = self._question(batch, reading, self._budget).request.tokens - size
            conversations.update(said.bookmark.conversation for said in batch)
            requests += 1
            tokens += overhead + size
        usage = Usage(input=tokens, output=requests * EXPECTED_REPLY_TOKENS)
        if requests and isinstance(self._model, Adapter):
            usage = replace(usage, cost=catalog.cost(self._model.model, self._model.url, self._model.vendor, usage))
        return Estimate(len(conversations), requests, usage)

    def run(self, on_progress: Callable[[Learnt], None] | None = None) -> Learnt:
        """Each batch's proposals are stored before it is marked as read, so a run that is killed loses nothing."""
        memory = self._workspace.memory
        learnt = Learnt()
        with memory.records.hold(PROPOSALS):
            reading = Reading(self._workspace, again=self._again)
            checker = Checker(self._workspace, self._budget)
            for batch in reading.batches(self._batch_tokens):
                request, whole_skills = self._question(batch, reading, checker.room)
                for number, raw in enumerate(self._ask(request, learnt)):
                    if number >= MOST_PROPOSALS:
                        learnt.dropped.append(Dropped("The rest of one reply", "It had too many proposals."))
                        break
                    checked = checker.check(raw, batch, whole_skills)
                    if isinstance(checked, Dropped):
                        learnt.dropped.append(checked)
                    else:
                        learnt.proposals.append(memory.pending.propose(checked))
                reading.mark(batch)
                learnt.requests += 1
                if on_progress:
                    on_progress(learnt)
        return learnt

    def _question(self, batch: list[Said], reading: Reading, room: int) -> Question:
        earlier = reading.earlier_requests(EARLIER_REQUESTS)
        question = ask_about(batch, self._workspace, earlier, room, int(self._window * BACKGROUND_SHARE))
        request = replace(question.request, max_output=self._window - question.request.tokens)
        return question._replace(request=request)

    def _ask(self, request: Request, learnt: Learnt) -> list[Json]:
        reminded = replace(request, messages=(user(f"{request.messages[0].text}\n\n{_REMINDER}"),))
        for attempt in (request, reminded):
            reply = self._complete(attempt)
            learnt.usage += reply.usage or Usage()
            proposals = proposals_in(reply)
            if proposals is not None:
                return proposals
        raise ModelError(
            f"{self._model.name} twice failed to call `{PROPOSE.name}`. What was learnt so far is kept. "
            "Try again, or use another model."
        )

    def _complete(self, request: Request) -> Message:
        for pause in _PAUSES_IN_SECONDS:
            try:
                return self._model.complete(request)
            except Unavailable as error:
                time.sleep(pause if error.retry_after is None else min(error.retry_after, max(_PAUSES_IN_SECONDS)))
        return self._model.complete(request)


def learn(workspace: Workspace, model: str | Model) -> Learnt:
    """Propose changes from the conversations that are new. `workspace.memory.review()` then lists them."""
    return Learner(workspace, model).run()
