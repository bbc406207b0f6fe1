"""Reads the machine code of the kernel loops, to see whether their vectors fit in registers."""

import re
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dualfit.operators.simd.native.processor import LEVELS, settings_for

# The settings for a processor with AVX2 and nothing wider.
AVX2 = next((settings_for(level) for level in LEVELS if level.name == "avx2"), {})


class InnerLoop(NamedTuple):
    """Counts of multiply-adds, and of vectors written to and read from the stack."""

    products: int
    spills: int
    reloads: int


def inner_loops(assembly: str) -> list[InnerLoop]:
    """The x86 loops that multiply and add vectors, and hold no other such loop.

    A loop runs from a label to the first jump back to it, and may have branches inside.
    """
    loops = {}
    for match in re.finditer(r"^(\.LBB\w+):(?=(.*?)\t\1\n)", assembly, re.M | re.S):
        lines = [line for line in match[2].splitlines() if re.search(r"%[yz]mm", line)]
        if products := sum(bool(re.search(r"vfn?m(add|sub)", line)) for line in lines):
            spills = sum(line.endswith("(%rsp)") for line in lines)
            reloads = sum("(%rsp)," in line for line in lines)
            loops[match.span(2)] = InnerLoop(products, spills, reloads)
    return [
        loop
        for (start, end), loop in loops.items()
        if not any(start < other < end for other, _ in loops)
    ]


def kernel_loops() -> dict[str, list[InnerLoop]]:
    """Those of an RBF fit. Only code that this process has compiled can be read."""
    from dualfit import NuSVC
    from dualfit.models.kernel_svm.solvers.smo import take_steps
    from dualfit.operators.simd.native.compiler import twin
    from dualfit.operators.simd.tiles import sweep

    random = np.random.default_rng(0)
    for count in (100, 1100):  # Small fits work in float64, and the others in float32.
        X = random.random((count, 40))
        for rows in (X, sparse.csr_array(X * (X > 0.8))):
            NuSVC().fit(rows, X[:, 0] > 0.5)
    found = {}
    for kinds, assembly in twin(sweep.py_func).inspect_asm().items():
        storage = "dense" if str(kinds[0]) == "none" else "sparse"
        found[f"kernel values, {storage}, {kinds[-2].dtype}"] = inner_loops(assembly)
    for kinds, assembly in twin(take_steps.py_func).inspect_asm().items():
        found[f"SMO, {kinds[0].dtype}"] = inner_loops(assembly)
    return dict(sorted(found.items()))
