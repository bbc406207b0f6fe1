"""One outlier tilts the least squares line, and hardly moves that of least absolute errors."""

import numpy as np
from drawing import panels, save

from dualfit import LinearRegression, QuantileRegressor

X = np.linspace(0, 10, 20)[:, None]
clean = 1 + 0.5 * X[:, 0] + np.random.default_rng(0).normal(0, 0.3, 20)
spoiled = np.append(clean[:-1], -8)
models = {
    "least squares": LinearRegression(),
    "least absolute errors": QuantileRegressor(quantile=0.5, alpha=0),
}

figure, row = panels(2, sharey=True)
for axes, y, title in zip(row, [clean, spoiled], ["Clean data", "One outlier"], strict=True):
    axes.scatter(X, y, s=12, color="black")
    for name, model in models.items():
        model.fit(X, y)
        axes.plot(X, model.predict(X), label=f"{name}: slope {model.coef_[0]:.2f}")
    axes.set(title=title, xlabel="x")
    axes.legend(loc="lower left", fontsize="small")
save(figure, __file__)
