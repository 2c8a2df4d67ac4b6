"""One job of compare.py, in the environment of one product: compare_run.py PRODUCT FOLDER WINDOW"""

import sys
from pathlib import Path

PRODUCT = sys.argv[1]
FOLDER = Path(sys.argv[2])
WINDOW = int(sys.argv[3])
WORKSPACE = FOLDER / "state/workspace"
TASK = "Go through the documents one by one."


def open_document(number: int) -> str:
    """Return the document with this number."""
    return (FOLDER / f"documents/{number}").read_text()


def run_holdall():
    from holdall import Agent

    Agent("openai-chat:scripted", WORKSPACE, tools=[open_document], window=WINDOW).run(TASK)


def run_deep_agents():
    from deepagents import create_deep_agent
    from deepagents.backends import FilesystemBackend
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite import SqliteSaver

    # Holdall stores every step, so Deep Agents gets a checkpointer that does too.
    with SqliteSaver.from_conn_string(str(FOLDER / "state/checkpoints.db")) as saver:
        agent = create_deep_agent(
            ChatOpenAI(model="scripted", use_responses_api=False, profile={"max_input_tokens": WINDOW}),
            [open_document],
            skills=["/skills/"],
            memory=["/memories/AGENTS.md"],
            backend=FilesystemBackend(WORKSPACE, virtual_mode=True),
            checkpointer=saver,
        )
        agent.invoke({"messages": [("user", TASK)]}, {"recursion_limit": 10**6, "configurable": {"thread_id": "job"}})


if PRODUCT == "holdall":
    run_holdall()
else:
    run_deep_agents()
