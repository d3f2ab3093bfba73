"""Validation by subject over a whole study, and its report."""

from ...store.tables.study import Entry, Study, read_study
from .evaluation import evaluate
from .results import Evaluation

__all__ = ["Entry", "Evaluation", "Study", "evaluate", "read_study"]
