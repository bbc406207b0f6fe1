"""The CUDA text for a kernel, from the steps that describe it to the processor's fused loop.

The text depends only on the kernel's form and the precision. Its numbers and the shape of the data
are arguments, so a search over `gamma` compiles once.
"""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from dualfit.operators.simd import recipes
from dualfit.operators.simd.recipes import Step

# A block is four warps, and each of its threads has four rows.
WARP, WARPS, ROWS = 32, 4, 4
THREADS = WARP * WARPS
# The sums of one row of a tile, and a load, in bytes.
_TILE_BYTES, PACK_BYTES = 64, 16
_MEASURES = {
    recipes.PRODUCT: "PRODUCT",
    recipes.MINIMUM: "MINIMUM",
    recipes.SQUARED_DIFFERENCE: "SQUARED_DIFFERENCE",
    recipes.ABSOLUTE_DIFFERENCE: "ABSOLUTE_DIFFERENCE",
    recipes.CHI_SQUARED: "CHI_SQUARED",
}


class TileSource(NamedTuple):
    """`columns` are those of a tile. `constants` are what the text's formula reads as `c`."""

    text: str
    columns: int
    constants: list[float]


def rows_source(dtype: DTypeLike) -> str:
    return _text("rows.cu", dtype)


def tile_source(steps: list[Step], dtype: DTypeLike) -> TileSource:
    measures = sorted({step.measure for step in steps} - {recipes.NOTHING})
    columns = max(_TILE_BYTES // np.dtype(dtype).itemsize // len(measures), 1)
    text = _text(
        "tiles.cu",
        dtype,
        ROWS=ROWS,
        COLUMNS=columns,
        MEASURES=", ".join(_MEASURES[measure] for measure in measures),
        FORMULA=_formula(steps, measures),
    )
    return TileSource(text, columns, [float(c) for step in steps for c in (step.gamma, step.coef0)])


def _formula(steps: list[Step], measures: list[int]) -> str:
    """An expression in the sums `s`, the squared lengths `xx` and `zz`, and the constants `c`."""
    value, saved = "", {}
    for k, step in enumerate(steps):
        gamma, coef0, degree = f"c[{2 * k}]", f"c[{2 * k + 1}]", int(step.degree)
        total = f"s[{measures.index(step.measure)}]" if step.measure in measures else ""
        distance = f"expanded({total}, xx, zz)" if step.measure == recipes.PRODUCT else total
        if step.shape == recipes.SAVE:
            saved[degree] = value
            continue
        value = {
            recipes.DECAY: f"decay({distance}, {gamma})",
            recipes.MATERN: f"matern({distance}, {gamma}, {degree})",
            recipes.POWER: f"power(fma({total}, {gamma}, {coef0}), {degree})",
            recipes.TANH: f"tanh(fma({total}, {gamma}, {coef0}))",
            recipes.COSINE: f"cosine({total}, xx, zz)",
            recipes.SCALE: f"({gamma} * {value})",
            recipes.ADD: f"({saved.get(degree)} + {value})",
            recipes.MULTIPLY: f"({saved.get(degree)} * {value})",
        }[step.shape]
    return value


def _text(name: str, dtype: DTypeLike, **macros: object) -> str:
    kind = "float" if dtype == np.float32 else "double"
    lines = "".join(f"#define {key} {value}\n" for key, value in macros.items())
    return f"typedef {kind} T;\n{lines}{_read(name)}"


@cache
def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text("ascii")
