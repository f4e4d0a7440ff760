"""Measures methods on edited copies with known truth, and scores predictions against public benchmarks."""

from vcd_torch.evaluation.api import Evaluation, evaluate, score
from vcd_torch.evaluation.scores import Scores

__all__ = ["Evaluation", "Scores", "evaluate", "score"]
