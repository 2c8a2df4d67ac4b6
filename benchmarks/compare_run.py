"""One job of compare.py, in the environment of one product: compare_run.py PRODUCT FOLDER WINDOW"""

import sys
from pathlib import Path

product, folder, window = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
workspace, task = folder / "state/workspace", "Go through the documents one by one."


def open_document(number: int) -> str:
    """Return the document with this number."""
    return (folder / f"documents/{number}").read_text()


if product == "holdall":
    from holdall import Agent

    Agent("openai-chat:scripted", workspace, tools=[open_document], window=window).run(task)
else:
    from deepagents import create_deep_agent
    from deepagents.backends import FilesystemBackend
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite import SqliteSaver

    with SqliteSaver.from_conn_string(str(folder / "state/checkpoints.db")) as saver:  # so that each step is stored
        create_deep_agent(
            ChatOpenAI(model="scripted", use_responses_api=False, profile={"max_input_tokens": window}),
            [open_document],
            skills=["/skills/"],
            memory=["/memories/AGENTS.md"],
            backend=FilesystemBackend(workspace, virtual_mode=True),
            checkpointer=saver,
        ).invoke({"messages": [("user", task)]}, {"recursion_limit": 10**6, "configurable": {"thread_id": "job"}})
