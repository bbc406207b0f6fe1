"""A hyperplane in a kernel's space of functions is a curve among the rows."""

from drawing import draw_classifier, panels, save
from sklearn.datasets import make_moons

from dualfit import SVC
from dualfit.kernels import RBF, Linear, Matern

X, y = make_moons(120, noise=0.17, random_state=0)
kernels = {
    "Linear()": Linear(),
    "RBF(1)": RBF(1.0),
    "Matern(1, 0.5) + Linear()": Matern(1.0, 0.5) + Linear(),
}

figure, row = panels(3)
for axes, (name, kernel) in zip(row, kernels.items(), strict=True):
    model = SVC(kernel=kernel, C=10).fit(X, y)
    draw_classifier(axes, model, X, y)
    axes.set_title(f"{name}\n‖f‖ = {model.function_.norm():.1f}, accuracy {model.score(X, y):.0%}")
save(figure, __file__)
