"""The dual value bounds the primal from below, and the two programs have one solution."""

import warnings

import numpy as np
from drawing import panels, save
from sklearn.exceptions import ConvergenceWarning

from dualfit import LinearSVC

y = np.repeat([-1, 1], 100)
X = np.random.default_rng(0).normal(size=(200, 10)) + 0.3 * y[:, None]
figure, (left, middle, right) = panels(3)

steps = range(1, 16)
with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
    stopped = [LinearSVC(loss="hinge", dual=False, max_iter=k).fit(X, y) for k in steps]
left.plot(steps, [model.certificate_.primal for model in stopped], ".-", label="primal")
left.plot(steps, [model.certificate_.dual for model in stopped], ".-", label="dual")
left.set(title="The optimum lies between", xlabel="max_iter")
left.legend()

for dual, style in [(False, {"marker": "o", "fillstyle": "none"}), (True, {"marker": "."})]:
    model = LinearSVC(loss="hinge", dual=dual, tol=1e-9).fit(X, y)
    middle.plot(model.coef_[0], linestyle="", label=f"dual={dual}", **style)
    right.plot(y * model.decision_function(X), model.multipliers_, linestyle="", **style)
middle.set(title="An unknown β for each column", xlabel="column")
middle.legend(loc="center left")
right.set(title="An unknown λ for each row", xlabel="y (f(x) + b)")
save(figure, __file__)
