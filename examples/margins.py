"""The hard margin rests on a few rows. A lower C buys a wider margin with slack."""

import numpy as np
from drawing import draw_classifier, panels, save

from dualfit import SVC

y = np.repeat([-1, 1], 25)
X = np.random.default_rng(0).normal(size=(50, 2)) + 1.6 * y[:, None]

figure, row = panels(3)
for axes, C in zip(row, [np.inf, 0.3, 0.03], strict=True):
    model = SVC(kernel="linear", C=C, tol=1e-9).fit(X, y)
    draw_classifier(axes, model, X, y)
    axes.set_xlabel(f"{len(model.support_)} support vectors")
    axes.set_title(f"C = {C}: margin {model.margin_:.2f}")
save(figure, __file__)
