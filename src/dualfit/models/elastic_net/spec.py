"""`Lasso`, `ElasticNet`, their multi-task versions, their searches and their paths."""

from functools import partial

from dualfit.core.spec import ModelSpec, Params, Traits


def _path(rows: int, columns: int) -> Params:
    """With few rows for each column, the smallest penalties only interpolate, and slowly."""
    return {"eps": 1e-4} if rows > 10 * columns else {}


_spec = partial(
    ModelSpec,
    task="regression",
    verifier=f"{__package__}.verify:certify",
    panels=("coefficients", "elastic_net_path"),
    sklearn_tol=1e-6,
    shards=True,
    gpu=True,
)
_LASSO = _spec("lasso", f"{__package__}.estimators:Lasso", "Lasso", traits=Traits(grids=_path))
_NET = _spec(
    "elastic-net",
    f"{__package__}.estimators:ElasticNet",
    "Elastic net",
    traits=Traits(grids=lambda *shape: _path(*shape) | {"l1_ratio": [0.1, 0.5, 0.9, 1.0]}),
)
_tasks = partial(
    ModelSpec, task="regression", verifier=f"{__package__}.verify:certify_tasks", sklearn_tol=1e-6
)
_TASKS = f"{__package__}.multi_task"
_TASK_LASSO = _tasks("multi-task-lasso", f"{_TASKS}.estimators:MultiTaskLasso", "Multi-task lasso")
_TASK_NET = _tasks(
    "multi-task-elastic-net", f"{_TASKS}.estimators:MultiTaskElasticNet", "Multi-task elastic net"
)
SPECS = (
    _LASSO,
    _LASSO.search(f"{__package__}.cv:LassoCV", "scores_by_alpha", sklearn_tol=1e-6),
    _NET,
    _NET.search(f"{__package__}.cv:ElasticNetCV", "scores_by_alpha", sklearn_tol=1e-6),
    _TASK_LASSO,
    _TASK_LASSO.search(f"{_TASKS}.cv:MultiTaskLassoCV", "scores_by_alpha", sklearn_tol=1e-6),
    _TASK_NET,
    _TASK_NET.search(f"{_TASKS}.cv:MultiTaskElasticNetCV", "scores_by_alpha", sklearn_tol=1e-6),
)
MULTI_TASK = [spec.key for spec in SPECS if spec.path.startswith(_TASKS)]
FUNCTIONS = (f"{__package__}.paths:enet_path", f"{__package__}.paths:lasso_path")
