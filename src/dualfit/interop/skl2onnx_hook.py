"""Teaches skl2onnx our estimators when it is imported, whether before dualfit or after.

skl2onnx looks a model up by its class, also inside searches and meta-estimators, where no method of
ours is called. So its parser is handed the model with scikit-learn's classes in the place of ours.
This module imports nothing heavy.
"""

from __future__ import annotations

import sys
from functools import wraps
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_MODULE = "skl2onnx.convert"


def install() -> None:
    if _MODULE in sys.modules:
        _teach(sys.modules[_MODULE])
    else:
        sys.meta_path.insert(0, _Finder())


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != _MODULE or (spec := PathFinder.find_spec(name, path, target)) is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == _MODULE:
                _teach(module)

        loader.exec_module = exec_module
        return spec


def _teach(module: Any) -> None:
    if not (hasattr(module, "parse_sklearn_model") and hasattr(module, "convert_topology")):
        return
    parse, convert = module.parse_sklearn_model, module.convert_topology

    @wraps(parse)
    def parse_sklearn_model(model: Any, *arguments: Any, **keywords: Any) -> Any:
        converters = import_module("dualfit.interop.onnx.converters")
        plain, keywords["options"] = converters.convertible(model, keywords.get("options"))
        topology = parse(plain, *arguments, **keywords)
        if plain is not model:  # Options go by `id`, and the caller knows only the original's.
            topology.dualfit_options = topology.scopes[0].options
        return topology

    @wraps(convert)
    def convert_topology(topology: Any, *arguments: Any, **keywords: Any) -> Any:
        if hasattr(topology, "dualfit_options"):
            keywords["options"] = topology.dualfit_options
        return convert(topology, *arguments, **keywords)

    module.parse_sklearn_model, module.convert_topology = parse_sklearn_model, convert_topology
