"""The text of the parameters, attributes and results that mean the same in many docstrings."""

GLOSSARY = """Common entries.

Parameters
----------
X : array-like or sparse matrix of shape (n_samples, n_features)
    The data, with a row for each sample.
y : array-like of shape (n_samples,)
    What to predict for each row. A model of several targets takes a column for each.
sample_weight : array-like of shape (n_samples,)
    A row of weight 2 counts as that row twice. By default every row has weight 1.
offset : array-like of shape (n_samples,) or (n_samples, n_classes)
    A known part of the linear predictor, such as `log(exposure)`. Pass it to `fit` and to the
    predictions alike.
groups : array-like of shape (n_samples,)
    A label for each row, for a `cv` that keeps groups of rows together.
coverage : float
    The share of new observations that should lie within their bounds.
return_std : bool
    Whether to return standard errors too.
deep : bool
    Whether to include the parameters of parameters, such as `kernel__gamma`.
params : dict
    The new values, by name.
fit_intercept : bool
    Whether the model has an intercept, which is never penalised.
positive : bool
    If true, no coefficient may be negative.
penalty_factor : array-like, dict or Series
    A factor for each column's penalty, by default 1. It is not rescaled. 0 leaves the column
    unpenalised and `inf` excludes it. A dict or a Series goes by the columns' names.
class_weight : dict or "balanced"
    A factor for the weight of each class's rows. "balanced" gives all classes the same total.
tol : float
    The relative duality gap to reach: the fit stops once its objective is proven to be within
    this share of the best possible.
time_limit : float
    Seconds after which the fit returns the model so far, with its true gap.
warm_start : bool
    Whether to start from the last fit.
verbose : bool
    Whether to show a progress bar with the gap.
n_jobs : int
    Threads to use. By default, every core.
device : {"cpu", "cuda"}
    "cuda" fits on a GPU, and "cpu" does not. By default the fit runs where `X` lies.
cache_size : float
    The memory budget in MB. By default, up to a quarter of the memory available.
cv : int, splitter or list of (train, test)
    The number of folds, a splitter, or the rows of each fold. By default, 5 folds.
rule : {"best", "one_se"}
    "best" takes the best mean score, and "one_se" the most strongly penalised model within one
    standard error of it.
preprocessor : transformer
    A clone is fitted to the training rows of each fold, so that no test row leaks into it.
copy_X : bool
    Accepted, and without effect. `X` is never modified.
random_state : int
    Accepted, and without effect.
intercept_scaling : float
    Accepted, and without effect.
selection : {"cyclic", "random"}
    Accepted, and without effect: it steers only scikit-learn's solver.
precompute : bool, "auto" or array-like
    Accepted, and without effect: it steers only scikit-learn's solver.
check_input : bool
    Accepted, and without effect. The input is always checked.

Attributes
----------
certificate_ : Certificate
    The proof of how close the fit is to the best possible one. Its `status` says how it ended.
best_params_ : dict
    The chosen values, by name.
best_score_ : float
    Their mean score over the folds.
best_index_ : int
    The choice's place in `cv_results_`.
cv_results_ : dict of ndarray
    The parameters and the scores of each candidate, under the keys that `GridSearchCV` uses.
n_splits_ : int
    The number of folds.
preprocessor_ : transformer or None
    The clone of `preprocessor` that was fitted to all rows.
n_features_in_ : int
    The number of columns seen in `fit`.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names, if `X` had names that are all text.

Returns
-------
self : estimator
    The estimator itself.
predictions : ndarray of shape (n_samples,) or (n_samples, n_targets)
    The prediction for each row, with a column for each target if `y` had several.
scores : ndarray of shape (n_samples,) or (n_samples, n_scores)
    The score of each row, or several where there are more than two classes.
probabilities : ndarray of shape (n_samples, n_classes)
    The columns are in the order of `classes_`.
log_probabilities : ndarray of shape (n_samples, n_classes)
    The columns are in the order of `classes_`.
score : float
    Higher is better.
lower, upper : ndarray
    The bounds, in the shape of the predictions.
std : ndarray
    The standard errors. Only with `return_std`.
parameters : dict
    The values, by name.
routing : MetadataRequest
    What each method asks scikit-learn's meta-estimators to pass on.
"""

# What a method of each name returns, unless its own docstring says.
RETURNS = {
    **dict.fromkeys(("fit", "partial_fit", "set_params", "densify", "sparsify"), "self"),
    **dict.fromkeys(("predict_interval", "std_bounds"), "lower, upper"),
    **dict.fromkeys(("decision_function", "score_samples"), "scores"),
    "predict": "predictions",
    "predict_proba": "probabilities",
    "predict_log_proba": "log_probabilities",
    "score": "score",
    "get_params": "parameters",
    "get_metadata_routing": "routing",
}
