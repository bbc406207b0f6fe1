"""A folder for each family of models. Every list of estimators comes from their `spec.py`."""

from importlib import import_module
from pkgutil import iter_modules

from dualfit.core.spec import ModelSpec

_FAMILIES = [
    import_module(f"{__name__}.{folder.name}.spec")
    for folder in iter_modules(__path__)
    if folder.ispkg and folder.name != "base"
]
SPECS: dict[str, ModelSpec] = dict(
    sorted((spec.key, spec) for family in _FAMILIES for spec in family.SPECS)
)
# The families' public functions, as "module:name".
FUNCTIONS: list[str] = [path for family in _FAMILIES for path in getattr(family, "FUNCTIONS", ())]
_MULTI_TASK = [key for family in _FAMILIES for key in getattr(family, "MULTI_TASK", ())]
# The models that can learn from one column of targets, which is all that the command line has.
SINGLE_TASK: list[str] = [key for key in SPECS if key not in _MULTI_TASK]
