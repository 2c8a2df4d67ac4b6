"""A model reads past conversations and proposes changes to memory and skills. A person decides on each."""

from holdall.learning.checks import Dropped
from holdall.learning.learner import Estimate, Learner, Learnt, learn

__all__ = ["Dropped", "Estimate", "Learner", "Learnt", "learn"]
