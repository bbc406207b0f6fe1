"""Estimators as strict JSON plus plain arrays, and back. docs/model-files.md is the specification.

JSON's null, booleans, numbers, strings and lists stand for themselves. Everything else is an
object with a `type`, so users' values can never be mistaken for the format's own.
"""

from __future__ import annotations

import dataclasses
import inspect
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from dualfit.core.certificate import Certificate, Status
from dualfit.io.registry import (
    ESTIMATORS,
    KERNELS,
    SKLEARN_KERNELS,
    SPARSE_MATRICES,
    SPLITTERS,
    STEPS,
)
from dualfit.io.training import Training
from dualfit.operators.dask import is_lazy

# scikit-learn's convention for fitted state. No method or private attribute has such a name.
_FITTED_NAME = re.compile(r"[A-Za-z]\w*_")
# scikit-learn's transformers keep some of their fitted state in private attributes.
_STATE_NAME = re.compile(r"_?[A-Za-z]\w*")


class Encoder:
    """Turns a value into JSON data, and sets its arrays aside in `arrays` by member name."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}

    def encode(self, value: Any, place: str) -> Any:
        """`place` says where the value sits in the model, for messages."""
        match value:
            case np.bool_() | np.integer():
                return value.item()
            case None | bool() | int() | str():
                return value
            case float() | np.floating():
                number = float(value)
                return number if math.isfinite(number) else {"type": "float", "value": str(number)}
            case list():
                return [self.encode(item, place) for item in value]
            case tuple():
                return {"type": "tuple", "items": self.encode(list(value), place)}
            case _ if type(value).__name__ == "Series" and hasattr(value, "keys"):
                return self.encode(dict(value.items()), place)
            case dict():
                pairs = [list(pair) for pair in value.items()]
                return {"type": "dict", "items": self.encode(pairs, place)}
            case np.ndarray() if value.dtype == object:
                items = self.encode(list(value.flat), place)
                return {"type": "object-array", "shape": list(value.shape), "items": items}
            case np.ndarray():
                member = f"arrays/{len(self.arrays)}.npy"
                self.arrays[member] = value
                return {"type": "array", "member": member}
            case np.random.RandomState() if _is_mersenne_twister(value):
                return {"type": "random-state", "state": self.encode(value.get_state(), place)}
            case Certificate():
                return {"type": "certificate", "fields": self._named(_fields(value), place)}
            case Training():
                return {"type": "training", "fields": self._named(_fields(value), place)}
            case np.dtype() if value.fields is None:
                return {"type": "dtype", "value": value.str}
            case _ if is_lazy(value):
                return self.encode(value.compute(), place)
        return self._encode_listed(value, place)

    def _encode_listed(self, value: Any, place: str) -> Any:
        """An object whose class is in one of the closed lists."""
        if name := SPARSE_MATRICES.name_of(value):
            parts = {key: getattr(value, key) for key in ("shape", "data", "indices", "indptr")}
            return {"type": "sparse", "name": name, **self._named(parts, place)}
        if name := KERNELS.name_of(value):
            return {"type": "kernel", "name": name, "fields": self._named(_fields(value), place)}
        if name := SKLEARN_KERNELS.name_of(value):
            params = self._named(value.get_params(deep=False), place)
            return {"type": "sklearn-kernel", "name": name, "params": params}
        if name := SPLITTERS.name_of(value):
            params = {key: getattr(value, key) for key in inspect.signature(type(value)).parameters}
            return {"type": "splitter", "name": name, "params": self._named(params, place)}
        if name := ESTIMATORS.name_of(value):
            return {"type": "estimator", "name": name, **self._state(value, _FITTED_NAME, place)}
        if type(value) is Pipeline:
            steps = [[name, self.encode(step, f"{place}[{name!r}]")] for name, step in value.steps]
            training = self.encode(vars(value).get("training_"), place)
            return {"type": "pipeline", "steps": steps, "training": training}
        for registry in STEPS:
            if name := registry.name_of(value):
                return {"type": "step", "name": name, **self._state(value, _STATE_NAME, place)}
        raise ValueError(f"cannot save {place}: {_why_not(value)}")

    def _state(self, model: Any, names: re.Pattern[str], place: str) -> dict[str, Any]:
        params = model.get_params(deep=False)
        state = {k: v for k, v in vars(model).items() if names.fullmatch(k) and k not in params}
        return {"params": self._named(params, place), "attributes": self._named(state, place)}

    def _named(self, values: Mapping[str, Any], place: str) -> dict[str, Any]:
        return {name: self.encode(value, f"{place}.{name}") for name, value in values.items()}


class Decoder:
    """Rebuilds a value from JSON data and the arrays that it names."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._arrays = arrays

    def decode(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [self.decode(item) for item in node]
            case {"type": "float", "value": str(text)}:
                return float(text)
            case {"type": "tuple", "items": list(items)}:
                return tuple(self.decode(items))
            case {"type": "dict", "items": list(pairs)}:
                return dict(self.decode(pairs))
            case {"type": "object-array", "shape": list(shape), "items": list(items)}:
                return np.fromiter(self.decode(items), dtype=object).reshape(shape)
            case {"type": "array", "member": str(member)}:
                return self._arrays[member]
            case {"type": "random-state", "state": state}:
                generator = np.random.RandomState()
                generator.set_state(self.decode(state))
                return generator
            case {"type": "certificate", "fields": dict(fields)}:
                return _certificate(**self._named(fields))
            case {"type": "sparse", "name": str(name), **parts}:
                return _sparse_matrix(name, **self._named(parts))
            case {"type": "kernel", "name": str(name), "fields": dict(fields)}:
                return KERNELS.class_of(name)(**self._named(fields))
            case {"type": "sklearn-kernel", "name": str(name), "params": dict(params)}:
                return SKLEARN_KERNELS.class_of(name)(**self._named(params))
            case {"type": "estimator", "name": str(name), "params": params, "attributes": fitted}:
                return _estimator(name, self._named(params), self._named(fitted))
            case {"type": "step", "name": str(name), "params": params, "attributes": fitted}:
                return _step(name, self._named(params), self._named(fitted))
            case {"type": "pipeline", "steps": list(steps), "training": training}:
                return _pipeline(self.decode(steps), self.decode(training))
            case {"type": "splitter", "name": str(name), "params": params}:
                return SPLITTERS.class_of(name)(**self._named(params))
            case {"type": "training", "fields": dict(fields)}:
                return Training(**self._named(fields))
            case {"type": "dtype", "value": str(text)}:
                return np.dtype(text)
        raise ValueError(f"unknown or incomplete entry of type {node.get('type')!r}")

    def _named(self, nodes: Mapping[Any, Any]) -> dict[str, Any]:
        return {name: self.decode(node) for name, node in nodes.items()}


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def _why_not(value: Any) -> str:
    kind = f"{type(value).__module__}.{type(value).__qualname__}"
    if callable(value):
        return (
            f"it is a callable ({kind}), and a model file holds no code; "
            "use a built-in one by its name, or pickle"
        )
    if hasattr(value, "transform"):
        steps = ", ".join(name for registry in STEPS for name in registry.class_names.values())
        return f"it is a {kind}, but a model file holds only the steps {steps}; use pickle"
    return f"a model file cannot hold a {kind}; use pickle"


def _is_mersenne_twister(generator: np.random.RandomState) -> bool:
    return bool(generator.get_state(legacy=False)["bit_generator"] == "MT19937")


def _certificate(status: str, **fields: Any) -> Certificate:
    return Certificate(status=Status(status), **fields)


def _sparse_matrix(name: str, shape: Any, data: Any, indices: Any, indptr: Any) -> Any:
    matrix = SPARSE_MATRICES.class_of(name)((data, indices, indptr), shape=shape)
    matrix.check_format(full_check=True)  # compiled loops trust the indices
    return matrix


def _estimator(name: str, params: dict[str, Any], fitted: dict[str, Any]) -> Any:
    model = ESTIMATORS.class_of(name)(**params)
    for key in fitted:
        if not _FITTED_NAME.fullmatch(key):
            raise ValueError(f"{key!r} is not the name of a fitted attribute")
    if not isinstance(fitted.get("certificate_"), Certificate):
        raise ValueError("the model has no certificate")
    vars(model).update(fitted)
    return model


def _step(name: str, params: dict[str, Any], fitted: dict[str, Any]) -> Any:
    registry = next((registry for registry in STEPS if name in registry.class_names), None)
    if registry is None:
        raise ValueError(f"unknown step {name!r}")
    step = registry.class_of(name)(**params)
    for key in fitted:
        if not _STATE_NAME.fullmatch(key) or callable(getattr(type(step), key, None)):
            raise ValueError(f"{key!r} is not the name of a fitted attribute")
    vars(step).update(fitted)
    return step


def _pipeline(steps: list[Any], training: Any) -> Any:
    pipeline = Pipeline([(str(name), step) for name, step in steps])
    if not all(hasattr(step, "fit") or step in (None, "passthrough") for _, step in pipeline.steps):
        raise ValueError("a step of its pipeline is no estimator")
    if training is not None:
        pipeline.training_ = training
    return pipeline
