"""The levels of processor that the loops are built for, and the best one that this one can run.

Numba's `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES` describe another processor here too.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from llvmlite import binding as llvm


class Level(NamedTuple):
    """LLVM's `cpu` with the `features` it needs, and the vector registers that it then has."""

    name: str
    cpu: str
    features: frozenset[str]
    registers: int
    register_bytes: int


# Levels 3 and 4 of the x86-64 psABI. VNNI multiplies and adds int16 pairs in one instruction.
_V2 = frozenset({"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"})
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"}
_V4 = _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}
_X86 = (
    Level("avx512vnni", "x86-64-v4", _V4 | {"avx512vnni"}, 32, 64),
    Level("avx512", "x86-64-v4", _V4, 32, 64),
    Level("avx2", "x86-64-v3", _V3, 16, 32),
    Level("plain", "x86-64", frozenset(), 16, 16),
)
_ARM = (Level("arm64", "generic", frozenset(), 32, 16),)
_UNFORESEEN = Level("unforeseen", "generic", frozenset(), 16, 16)

TRIPLE: str = llvm.get_process_triple()
ARCHITECTURE = TRIPLE.partition("-")[0]
LEVELS = {"x86_64": _X86, "aarch64": _ARM, "arm64": _ARM}.get(ARCHITECTURE, ())


def settings_for(level: Level) -> dict[str, str]:
    """The environment of a process that compiles for that level."""
    features = ",".join(f"+{feature}" for feature in sorted(level.features))
    return {"NUMBA_CPU_NAME": level.cpu, "NUMBA_CPU_FEATURES": features}


def _features() -> set[str]:
    text = os.environ.get("NUMBA_CPU_FEATURES")
    if text is None and os.environ.get("NUMBA_CPU_NAME", "").lower() != "generic":
        try:
            text = llvm.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot tell on every system.
            text = ""
    return {feature[1:] for feature in (text or "").split(",") if feature.startswith("+")}


FEATURES = _features()
LEVEL = next((level for level in LEVELS if level.features <= FEATURES), _UNFORESEEN)
