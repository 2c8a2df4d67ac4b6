"""A made-up shop's tools."""

from holdall import tool


@tool(read_only=True)
def stock_lookup() -> dict[str, int]:
    """Units in stock, by article."""
    return {"kettle K2": 0, "kettle K3": 14}
