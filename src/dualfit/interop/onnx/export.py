"""A saved model as one ONNX graph, from the table's columns to the predictions."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from dualfit import __version__
from dualfit.core.extras import optional
from dualfit.interop.onnx.graph import DOUBLE, FLOAT, STRING, Graph, Node, Tensor, no_onnx
from dualfit.interop.onnx.predictions import outputs
from dualfit.interop.onnx.table import encoded
from dualfit.io.models import split_model, steps_of, training_of
from dualfit.io.table_encoder import TableEncoder

_OPSETS = {"": 18, "ai.onnx.ml": 3}
_IR_VERSION = 8
_OUTPUTS = ("prediction", "probabilities", "scores")
# What one protocol buffer can hold.
_MOST_BYTES = 2**31 - 2**20


def onnx_model(model: Any) -> Any:
    """An `onnx.ModelProto`. docs/onnx.md describes its inputs and outputs."""
    onnx = optional("onnx", "onnx", "Export to ONNX")
    preprocessing, estimator = split_model(model)
    steps, training = steps_of(preprocessing), training_of(model)
    table = steps.pop(0) if steps and type(steps[0]) is TableEncoder else None
    roles = training.roles if training else {}
    kinds = dict(zip(table.feature_names_in_, table.kinds_, strict=True)) if table else {}
    graph = Graph(_unused("dualfit/", [*kinds, *roles.values()]))
    inputs: dict[str, tuple[int, tuple[int, ...]]] = {}

    def read(column: str) -> Tensor:
        name = _unused("input ", kinds) + column if column in ("", *_OUTPUTS) else column
        inputs[name] = (STRING if kinds.get(column) == "text" else DOUBLE, ())
        return Tensor(graph, name)

    if table is None:
        first = next(step for step in [*steps, estimator] if hasattr(step, "n_features_in_"))
        X, inputs["X"] = Tensor(graph, "X"), (DOUBLE, (first.n_features_in_,))
    else:
        X = encoded(table, read, as_in_files=training is not None)
    width = len(table.output_names_) if table else inputs["X"][1][0]
    for step in steps:
        X, width = _through(step, X, width)
    offset = None
    for role in filter(roles.get, ("offset", "exposure")):
        if kinds.get(roles[role]) == "text":
            raise no_onnx(f"a column that is both text and the --{role}")
        term = read(roles[role]).reshape(-1, 1)
        term = term.apply("Log") if role == "exposure" else term
        offset = term if offset is None else offset + term
    threshold, results = None, {}
    if training and training.threshold is not None:
        threshold = training.positive, training.threshold
    for name, (tensor, shape, dtype) in outputs(estimator, X, offset, threshold).items():
        graph.name(tensor, name)
        results[name] = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    proto = _proto(onnx, graph, inputs, results)
    facts = {"model": type(estimator).__name__, "status": str(estimator.certificate_.status)}
    if hasattr(estimator, "classes_"):
        facts["classes"] = json.dumps(estimator.classes_.tolist())
    if kinds:
        facts["columns"] = json.dumps(kinds)
    onnx.helper.set_model_props(proto, facts)
    return proto


def _unused(prefix: str, names: Any) -> str:
    """A prefix that none of the user's names has."""
    while any(name.startswith(prefix) for name in names):
        prefix += prefix[-1]
    return prefix


def _through(step: Any, X: Tensor, width: int) -> tuple[Tensor, int]:
    """One of scikit-learn's transformers, which skl2onnx converts in float32."""
    name, graph = type(step).__name__, X.graph
    if type(step) is TableEncoder:
        raise no_onnx("a TableEncoder that is not the first step")
    skl2onnx, onnx = (optional(each, "onnx", f"Export of {name}") for each in ("skl2onnx", "onnx"))
    try:
        part = skl2onnx.to_onnx(step, np.zeros((1, width), np.float32), target_opset=_OPSETS)
    except RuntimeError as error:
        raise no_onnx(f"the step {name}") from error
    if getattr(step, "add_indicator", False) or np.isnan(getattr(step, "statistics_", 0.0)).any():
        raise no_onnx(f"a {name} that adds or drops columns")
    if getattr(step, "clip", False) is True:
        raise no_onnx(f"a {name} with clip=True")
    part = onnx.compose.add_prefix_graph(part.graph, f"{graph.prefix}step{len(graph.nodes)}/")
    graph.name(X.cast(FLOAT), part.input[0].name)
    graph.constants |= {each.name: onnx.numpy_helper.to_array(each) for each in part.initializer}
    for node in part.node:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        (output,) = node.output
        graph.nodes.append(Node(node.op_type, list(node.input), output, node.domain, attributes))
    return Tensor(graph, part.output[0].name).cast(), getattr(step, "n_output_features_", width)


def _proto(onnx: Any, graph: Graph, inputs: dict[str, Any], results: dict[str, Any]) -> Any:
    if (size := sum(array.nbytes for array in graph.constants.values())) > _MOST_BYTES:
        raise no_onnx(f"a model of {size / 2**30:.1f} GiB: a file holds at most 2")
    helper = onnx.helper

    def described(tensors: dict[str, Any]) -> list[Any]:
        return [
            helper.make_tensor_value_info(name, kind, ["rows", *shape])
            for name, (kind, shape) in tensors.items()
        ]

    nodes = [
        helper.make_node(operator, names, [output], domain=domain, **attributes)
        for operator, names, output, domain, attributes in graph.nodes
    ]
    constants = [onnx.numpy_helper.from_array(v, name) for name, v in graph.constants.items()]
    return helper.make_model(
        helper.make_graph(nodes, "dualfit", described(inputs), described(results), constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
        producer_name="dualfit",
        producer_version=__version__,
    )
