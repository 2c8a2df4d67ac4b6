"""What goes into each request."""

from holdall.context.engine import Context
from holdall.context.exchange import Exchange
from holdall.context.past import past_calls, past_request
from holdall.context.policy import Policy

__all__ = ["Context", "Exchange", "Policy", "past_calls", "past_request"]
