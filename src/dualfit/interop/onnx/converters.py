"""What skl2onnx is given for a model of ours: scikit-learn's counterpart, or our own converter."""

from __future__ import annotations

from functools import partial
from typing import Any

import onnx
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import FloatTensorType, StringTensorType, guess_proto_type
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from dualfit.interop.counterparts import counterpart
from dualfit.interop.counterparts.kernels import named_kernel
from dualfit.interop.nested import Replacer
from dualfit.interop.onnx.graph import FLOAT, Graph, Tensor, no_onnx
from dualfit.interop.onnx.predictions import outputs
from dualfit.interop.onnx.table import encoded
from dualfit.io.models import split_model, training_of
from dualfit.io.registry import ESTIMATORS
from dualfit.io.table_encoder import TableEncoder
from dualfit.kernels import Precomputed


def convertible(model: Any, options: Any) -> tuple[Any, Any]:
    """The model, and skl2onnx's options for it. Without a part of ours, both are as given."""
    variances = any(word in repr(options) for word in ("return_std", "return_cov"))
    if hasattr(model, "training_") and (training := training_of(model)):
        flags = [*training.roles, *["threshold"] * (training.threshold is not None)]
        for flag in {"offset", "exposure", "threshold"}.intersection(flags):
            raise no_onnx(f"a model trained with --{flag} in skl2onnx; use dualfit export")
    replace = Replacer(partial(_convertible, variances=variances))
    plain = replace(model)
    if plain is model:
        return model, options
    moved = dict(options or {})
    for old, new in replace.seen.values():
        for key in (type(old), id(old)):
            if new is not old and key in (options or ()):
                moved[id(new)] = moved.get(id(new), {}) | options[key]
    return plain, moved or None


def _convertible(value: Any, replace: Replacer, variances: bool) -> Any:
    if type(value) is TableEncoder:
        update_registered_converter(TableEncoder, "DualfitTable", _table_shape, _table)
        return value
    if ESTIMATORS.name_of(value) is None or not hasattr(value, "certificate_"):
        return value  # What a search was given, which is not converted; or a user's own class.
    encoder, estimator = split_model(value)
    if encoder is not None:
        return Pipeline([("preprocessor", replace(encoder)), ("model", replace(estimator))])
    chosen = getattr(value, "best_estimator_", value)
    if getattr(chosen, "multilabel_", False):
        raise no_onnx("several labels to a row in skl2onnx; use dualfit export")
    if getattr(chosen, "break_ties", False) and len(chosen.classes_) > 2:
        raise no_onnx("break_ties=True in skl2onnx; use dualfit export")
    if hasattr(chosen, "kernel_") and not is_regressor(chosen):
        if chosen.kernel_ == Precomputed() or not named_kernel(chosen.kernel_, libsvm=True):
            raise no_onnx(f"the kernel {chosen.kernel_!r} in skl2onnx; use dualfit export")
    elif hasattr(chosen, "kernel_") and not (variances and hasattr(chosen, "X_train_")):
        alias = f"Dualfit{type(chosen).__name__}"
        update_registered_converter(type(chosen), alias, _regressor_shape, _regressor)
        return chosen
    return counterpart(value, replace)


def _regressor_shape(operator: Any) -> None:
    X = operator.inputs[0]
    shape = outputs(operator.raw_operator, Tensor(Graph(""), "X"))["prediction"].row_shape
    kind = type(X.type) if guess_proto_type(X.type) == onnx.TensorProto.DOUBLE else FloatTensorType
    operator.outputs[0].type = kind([X.get_first_dimension(), *(shape or [1])])


def _regressor(scope: Any, operator: Any, container: Any) -> None:
    """skl2onnx has no kernel ridge, and sums its other kernel expansions in float32."""
    graph, result = Graph(scope.get_unique_operator_name("dualfit") + "_"), operator.outputs[0]
    X = Tensor(graph, operator.inputs[0].full_name).cast()
    values = outputs(operator.raw_operator, X)["prediction"].tensor.reshape(
        -1, result.type.shape[1]
    )
    graph.name(values.cast(guess_proto_type(result.type)), result.full_name)
    _add(graph, container)


def _table_shape(operator: Any) -> None:
    shape = [operator.inputs[0].get_first_dimension(), len(operator.raw_operator.output_names_)]
    operator.outputs[0].type = FloatTensorType(shape)


def _table(scope: Any, operator: Any, container: Any) -> None:
    """The inputs are the table's columns by name, or one matrix of them all."""
    graph, encoder = Graph(scope.get_unique_operator_name("dualfit") + "_"), operator.raw_operator
    names, given = list(encoder.feature_names_in_), {x.raw_name: x for x in operator.inputs}

    def read(name: str) -> Tensor:
        whole = name not in given and [x.type.shape[1:] for x in given.values()] == [[len(names)]]
        if name not in given and not whole:
            raise ValueError(f"The inputs lack the column {name!r}.")
        found = operator.inputs[0] if whole else given[name]
        if (is_text := name in encoder.categories_) != isinstance(found.type, StringTensorType):
            raise ValueError(f"The input {name!r} must hold {'text' if is_text else 'numbers'}.")
        column = Tensor(graph, found.full_name)
        return column.take([names.index(name)]) if whole else column

    graph.name(encoded(encoder, read).cast(FLOAT), operator.outputs[0].full_name)
    _add(graph, container)


def _add(graph: Graph, container: Any) -> None:
    for name, array in graph.constants.items():
        tensor = onnx.numpy_helper.from_array(array)
        container.add_initializer(name, tensor.data_type, array.shape, tensor)
    for operator, inputs, output, domain, attributes in graph.nodes:
        version = 2 if domain else None
        container.add_node(operator, inputs, output, domain, version, f"{output}_", **attributes)
