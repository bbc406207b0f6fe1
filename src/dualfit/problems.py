"""The optimisation problems as objects, each with its primal value and its dual lower bound."""

from dualfit.models.elastic_net.problem import ElasticNetProblem
from dualfit.models.kernel_ridge.problem import KernelRidgeProblem
from dualfit.models.kernel_svm.problem import BoxQP
from dualfit.models.least_squares.problem import LeastSquaresProblem, RidgeProblem
from dualfit.models.piecewise.loss import PiecewiseLoss
from dualfit.models.piecewise.problem import PiecewiseProblem
from dualfit.models.spline.curve import SplineCurve
from dualfit.models.spline.problem import SplineProblem
from dualfit.operators.design.plain import PlainDesign
from dualfit.operators.design.protocol import Design
from dualfit.operators.gram.protocol import Gram, PlainGram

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

__path__: list[str] = []  # Older pickles name modules below this one.
