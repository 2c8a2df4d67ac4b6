"""For callers that still pass `query_terms(query)` to `Hit.excerpt`, which now takes the query itself."""


def query_terms(query: str) -> str:
    return query
