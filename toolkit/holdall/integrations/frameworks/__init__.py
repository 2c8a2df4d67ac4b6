"""What the adapters for LangChain, Pydantic AI and the Agents SDK share."""
