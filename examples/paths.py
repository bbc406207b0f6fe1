"""Ridge shrinks the coefficients smoothly. The lasso sets them to exactly 0, one by one."""

import numpy as np
from drawing import panels, save
from sklearn.datasets import load_diabetes

from dualfit import Ridge, lasso_path

data = load_diabetes()
X, y = data.data / data.data.std(axis=0), data.target - data.target.mean()

ridge_alphas = np.logspace(-1, 5, 60)
ridge_coefs = [Ridge(alpha).fit(X, y).coef_ for alpha in ridge_alphas]
lasso_alphas, lasso_coefs, _ = lasso_path(X, y)

figure, (left, right) = panels(2, sharey=True)
left.semilogx(ridge_alphas, ridge_coefs)
left.set(title="Ridge", xlabel="alpha", ylabel="coefficient")
right.semilogx(lasso_alphas, lasso_coefs.T, label=data.feature_names)
right.set(title="Lasso", xlabel="alpha")
figure.legend(loc="outside right center", fontsize="small")
save(figure, __file__)
