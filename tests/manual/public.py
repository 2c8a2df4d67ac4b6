"""Holdall's public names, in the order of docs/api.md."""

from typing import NamedTuple


class Subject(NamedTuple):
    title: str
    guides: str
    paths: list[str]


def _in(module, names):
    return [f"{module}.{name}" for name in names.split()]


def _names(text):
    return set(text.split())


SUBJECTS = [
    Subject(
        "Agents",
        "[agents](agent.md) and [subagents](subagents.md)",
        [
            "holdall.Agent",
            "holdall.runtime.agent.RunOptions",
            *_in("holdall", "Result RunStopped Paused Subagent Middleware Approval current_run"),
            "holdall.runtime.Run",
        ],
    ),
    Subject(
        "Tools",
        "[agents](agent.md#give-it-tools) and [MCP](integrations/mcp.md)",
        [*_in("holdall", "tool Tool ToolError execute_tool"), "holdall.integrations.mcp_client.mcp_tools"],
    ),
    Subject(
        "The context",
        "[what goes into a request](context.md)",
        [*_in("holdall", "Context Policy"), "holdall.context.past_request"],
    ),
    Subject(
        "Workspaces",
        "[storage](storage.md)",
        [*_in("holdall", "Workspace SHARED Mount"), *_in("holdall.storage", "Files Info")],
    ),
    Subject(
        "Conversations",
        "[looking after a workspace](upkeep.md) and [conversations as files](history.md)",
        [
            "holdall.Session",
            "holdall.history.catalog.Overview",
            "holdall.history.damage.Damage",
            *_in("holdall.history", "Record Note"),
            *_in("holdall.formats.recorded", "read_conversations dump_conversation"),
        ],
    ),
    Subject(
        "Upkeep",
        "[looking after a workspace](upkeep.md)",
        [
            *_in("holdall.upkeep", "conversations delete copy find_garbage collect examine"),
            "holdall.upkeep.copying.Copied",
            "holdall.upkeep.garbage.Garbage",
            "holdall.upkeep.doctor.Finding",
            "holdall.erasure.Erased",
        ],
    ),
    Subject(
        "Memory",
        "[memory](memory.md) and [learning](learn.md)",
        [
            *_in("holdall.memory", "Memory Fact Stamp Change Proposal"),
            *_in("holdall.learning", "learn Learner Estimate Learnt Dropped"),
            "holdall.secrets.mask_secrets",
        ],
    ),
    Subject(
        "Skills",
        "[skills](skills.md)",
        ["holdall.SkillSources", *_in("holdall.skills", "Skills Skill Problem")],
    ),
    Subject("Search", "[search](search.md)", _in("holdall.search", "Search Hit")),
    Subject(
        "File tools",
        "[file tools](file-tools.md)",
        [
            "holdall.tools.files.file_tools",
            *_in("holdall.tools.reading", "read outline Reading"),
            "holdall.tools.editing.Editor",
            *_in("holdall.tools.listing", "ls glob"),
            *_in("holdall.tools.grep", "grep Found"),
        ],
    ),
    Subject(
        "Models",
        "[providers](providers.md)",
        [
            *_in("holdall.models", "OpenAIResponses OpenAIChat Anthropic Gemini Ollama"),
            "holdall.models.adapter.Adapter",
            *_in("holdall.models", "resolve to_params from_reply is_paused OVERFLOW_PATTERNS"),
            *_in("holdall", "Model Request"),
            "holdall.request.ToolSpec",
            *_in("holdall.testing", "ScriptedModel call"),
        ],
    ),
    Subject(
        "Messages",
        "[writing a model](providers.md#writing-a-model)",
        [
            *_in("holdall", "Message Media"),
            *_in("holdall.messages", "Text ToolCall Opaque Usage user assistant result thaw"),
        ],
    ),
    Subject(
        "Events",
        "[following a run](agent.md#follow-a-run)",
        [
            *_in("holdall.events", "Event TextDelta ReasoningDelta Replied Retrying ToolCalled ToolReturned"),
            *_in("holdall.events", "Offloaded Cleared HandedOff Recalled Notice Damaged"),
        ],
    ),
    Subject(
        "Errors",
        "[when a run stops](agent.md#when-a-run-stops) and [providers](providers.md#when-a-call-fails)",
        [
            "holdall.HoldallError",
            *_in("holdall.errors", "InvalidInput MissingExtra StorageError NotFound Forbidden Conflict HistoryError"),
            *_in("holdall.errors", "Pause ContextTooLarge ModelError Overflow Unavailable InvalidRequest"),
            *_in("holdall.errors", "MediaRefused BadReply AuthError"),
        ],
    ),
    Subject(
        "Integrations",
        "[your own loop](integrations/own-loop.md), [frameworks](integrations/frameworks.md) and "
        "[coding agents](coding-agents.md)",
        [
            *_in("holdall.integrations", "loop.Loop langchain.HoldallMiddleware deepagents.HoldallBackend"),
            *_in("holdall.integrations", "pydantic_ai.HoldallCapability openai_agents.Holdall"),
            *_in("holdall.integrations", "anthropic_memory.MemoryTool otel.Tracing mcp.server.serve"),
            *_in("holdall.clients", "sync SyncReport"),
        ],
    ),
    Subject(
        "Plans",
        "[plans](plans.md)",
        _in(
            "holdall.plans",
            "run_plan resume_plan check_plan load_plan progress Plan Phase Step Input PlanResult Progress",
        ),
    ),
    Subject(
        "Measuring",
        "[inspect and replay](inspect.md) and [success by task length](horizon.md)",
        [
            *_in("holdall.inspection", "replay Replay trace Timeline write_page"),
            *_in("holdall.evals", "Horizon Task Trial answers chart"),
        ],
    ),
    Subject(
        "Types in signatures",
        "[agents](agent.md) and [storage](storage.md)",
        [
            "holdall.runtime.agent.Prompt",
            "holdall.runtime.agent.SessionName",
            "holdall.runtime.settings.Instructions",
            "holdall.runtime.run.Approve",
            "holdall.workspace.User",
            "holdall.storage.Location",
            *_in("holdall.messages", "Json Part Role"),
        ],
    ),
]

INTERNAL = {
    "Agent": "values frozen",
    "Run": "approve paused stream tools as_current emit complete call_one spend tokens_left count_subagent",
    "Tool": "schema delegates arguments",
    "Context": (
        "claim view driven_by set_instructions set_tools set_window overflowed forget_guessed_window drop_media "
        "as_written interrupt_streams revise record emit"
    ),
    "Policy": "prompt_limits limits",
    "Workspace": "excluding",
    "Mount": "linked sealed backend seals hides",
    "Files": "mounts pdf_as_text provide mounts_for mount_point excludes backend hold ask_to_stop",
    "Session": "files redact stage",
    "Memory": "pending budget recall section_within is_over_budget today clean records",
    "SkillSources": "admits",
    "Skills": "files storage menu infos prompt appendix",
    "Search": "semantic conversations recall forget_removed",
    "Record": "extents",
    "Copied": "add",
    "Fact": "id",
    "Stamp": "has_expired comment shown",
    "Change": "hunks style between decode encode file_name cleaned revert",
    "Proposal": "base skill_path encode decode",
    "Editor": "workspace session",
    "Adapter": (
        "provider output_settings default_output optional_fields mimes id_pattern user_at_ends messages_field quirks "
        "max_output body learn vendor service reply_field collector url url_variable message"
    ),
    "Holdall": "dialect specs conversation user_of",
    "MemoryTool": "files memory session view create str_replace insert delete rename",
    "Plan": "all_steps",
    "Step": "patterns",
    "Input": "label tool_name",
    "Progress": "results count step_session redact redacted save take",
    "Replay": "calibration visibility",
    "Timeline": "task",
}
"""Members of each class that only Holdall's other parts or a framework use. Any other with no underscore is public."""

WITHOUT_MEMBERS = _names(
    """
    Approval Tracing OpenAIResponses OpenAIChat Anthropic Gemini Ollama Damaged
    HoldallMiddleware HoldallCapability HoldallBackend
    """
)
"""Classes that only fill in what their base class asks for."""

MADE_BY_HOLDALL = _names(
    """
    Result RunStopped Paused Run Tool Files Info Session Overview Damage Record Note Copied Garbage Finding Erased
    Memory Fact Stamp Change Proposal Estimate Learnt Dropped Skills Skill Problem Search Hit Reading Found
    Event TextDelta ReasoningDelta Replied Retrying ToolCalled ToolReturned Offloaded Cleared HandedOff Recalled Notice
    Damaged SyncReport PlanResult Progress Replay Timeline Trial
    """
)
"""Classes that users are given and do not make, so their constructors are not shown."""
