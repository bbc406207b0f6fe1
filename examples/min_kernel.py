"""Ridge with the kernel min(x, z) is a broken line from the origin, level after the last row."""

import numpy as np
from drawing import panels, save

from dualfit import KernelRidge, SmoothingSpline

rng = np.random.default_rng(0)
x = rng.uniform(0, 5, 15)
y = np.sin(1.5 * x) + 0.2 * rng.normal(size=15)
grid = np.linspace(0, 6, 601)

figure, row = panels(3, sharey=True)
for axes, alpha in zip(row, [0.01, 0.5, 10], strict=True):
    spline = SmoothingSpline(order=1, alpha=alpha, origin=0.0).fit(x, y)
    ridge = KernelRidge(alpha, kernel="min").fit(x[:, None], y)
    axes.plot(grid, spline.predict(grid), linewidth=4, alpha=0.4, label="SmoothingSpline")
    axes.plot(grid, ridge.predict(grid[:, None]), linewidth=1, label="KernelRidge")
    axes.scatter(x, y, s=12, color="black")
    axes.set(title=f"alpha = {alpha}: df {spline.df_:.1f}", xlabel="x")
row[-1].legend()
save(figure, __file__)
