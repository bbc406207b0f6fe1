"""The optimisation problems as objects, each with its primal value and its dual lower bound."""

from dualfit.problems.box_qp import BoxQP
from dualfit.problems.design import Design
from dualfit.problems.elastic_net import ElasticNetProblem
from dualfit.problems.gram import Gram, PlainGram
from dualfit.problems.kernel_ridge import KernelRidgeProblem
from dualfit.problems.least_squares import LeastSquaresProblem, RidgeProblem
from dualfit.problems.piecewise import PiecewiseProblem
from dualfit.problems.piecewise_loss import PiecewiseLoss
from dualfit.problems.plain_design import PlainDesign
from dualfit.problems.spline import SplineProblem
from dualfit.problems.spline_curve import SplineCurve

__all__ = [
    "BoxQP",
    "Design",
    "ElasticNetProblem",
    "Gram",
    "KernelRidgeProblem",
    "LeastSquaresProblem",
    "PiecewiseLoss",
    "PiecewiseProblem",
    "PlainDesign",
    "PlainGram",
    "RidgeProblem",
    "SplineCurve",
    "SplineProblem",
]
