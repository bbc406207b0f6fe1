"""A kernel's parameters under scikit-learn's nested names, such as `kernel__left__gamma`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from dualfit.kernels.base import Kernel


def nested_parameters(kernel: object, name: str) -> dict[str, Any]:
    """Those of a kernel called `name` and of its parts. What is no `Kernel` has none."""
    found: dict[str, Any] = {}
    for key, value in _own(kernel).items():
        found |= {f"{name}__{key}": value} | nested_parameters(value, f"{name}__{key}")
    return found


def with_parameters(kernel: Any, name: str, changes: Mapping[str, Any]) -> Any:
    """A copy with the `changes` that are meant for it. A part that is replaced is changed after."""
    wanted = [key for key in changes if key.startswith(f"{name}__")]
    own = _own(kernel)
    for key in wanted:
        if key.removeprefix(f"{name}__").partition("__")[0] not in own:
            known = list(nested_parameters(kernel, name))
            hint = "Use a kernel object." if isinstance(kernel, str) else f"It has {known}."
            raise ValueError(f"Invalid parameter {key!r} for {name}={kernel!r}. {hint}")
    if not wanted:
        return kernel
    for key, value in own.items():
        inner = f"{name}__{key}"
        own[key] = with_parameters(changes.get(inner, value), inner, changes)
    return replace(kernel, **own)


def _own(kernel: object) -> dict[str, Any]:
    if not (isinstance(kernel, Kernel) and is_dataclass(kernel)):
        return {}
    return {field.name: getattr(kernel, field.name) for field in fields(kernel) if field.init}
