"""A list of ONNX nodes, built with arithmetic. All numbers inside are float64."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dualfit.core.arrays import dense

# ONNX's codes for the types of tensors.
FLOAT, INT64, STRING, DOUBLE = 1, 7, 8, 11


def no_onnx(what: str) -> ValueError:
    return ValueError(f"There is no ONNX graph for {what}.")


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    output: str
    domain: str
    attributes: dict[str, Any]


@dataclass
class Graph:
    """Every name that it makes starts with `prefix`."""

    prefix: str
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, NDArray[Any]] = field(default_factory=dict)

    def __call__(self, operator: str, *inputs: Any, domain: str = "", **attributes: Any) -> Tensor:
        """The result of one more node. An input that is no `Tensor` becomes a constant."""
        names = [x.name if isinstance(x, Tensor) else self._constant(x) for x in inputs]
        self.nodes.append(
            Node(operator, names, f"{self.prefix}{len(self.nodes)}", domain, attributes)
        )
        return Tensor(self, self.nodes[-1].output)

    def name(self, tensor: Tensor, name: str) -> None:
        self.nodes.append(Node("Identity", [tensor.name], name, "", {}))

    def _constant(self, value: Any) -> str:
        name = f"{self.prefix}constant{len(self.constants)}"
        self.constants[name] = np.asarray(dense(value))
        return name


@dataclass(frozen=True)
class Tensor:
    graph: Graph
    name: str

    def apply(self, operator: str, *others: Any, **attributes: Any) -> Tensor:
        return self.graph(operator, self, *others, **attributes)

    def cast(self, to: int = DOUBLE) -> Tensor:
        return self.apply("Cast", to=to)

    def reshape(self, *shape: int) -> Tensor:
        return self.apply("Reshape", np.array(shape, np.int64))

    def take(self, places: Any, axis: int = 1) -> Tensor:
        return self.apply("Gather", np.asarray(places, np.int64), axis=axis)

    def at_least(self, other: Any) -> Tensor:
        """1 where it is, and 0 elsewhere."""
        return self.apply("Less", _float(other)).apply("Not").cast()

    def beside(self, *others: Tensor) -> Tensor:
        return self.apply("Concat", *others, axis=1)

    def __add__(self, other: Any) -> Tensor:
        return self.apply("Add", _float(other))

    def __sub__(self, other: Any) -> Tensor:
        return self.apply("Sub", _float(other))

    def __mul__(self, other: Any) -> Tensor:
        return self.apply("Mul", _float(other))

    def __truediv__(self, other: Any) -> Tensor:
        return self.apply("Div", _float(other))

    def __matmul__(self, other: Any) -> Tensor:
        return self.apply("MatMul", _float(other))

    def __neg__(self) -> Tensor:
        return self.apply("Neg")


def _float(value: Any) -> Any:
    return value if isinstance(value, Tensor) else np.asarray(dense(value), np.float64)
