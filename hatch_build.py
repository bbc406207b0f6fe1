"""Adds the loops' machine code to the wheel. An editable install compiles on first use instead.

`DUALFIT_LEVELS=avx2,plain` builds for only those levels of processor.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags


class CompileLoops(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":
            return
        source = Path(self.root) / "src"
        sys.path.insert(0, str(source))
        from dualfit.operators.simd.native import build, objects, processor

        levels = {level.name: level for level in processor.LEVELS}
        chosen = os.environ.get("DUALFIT_LEVELS", "")
        names = chosen.split(",") if chosen else list(levels)
        if not set(names) <= set(levels):
            raise ValueError(f"DUALFIT_LEVELS may name {', '.join(levels)}, not {chosen}")
        if not names:
            return
        self._folder = TemporaryDirectory()
        build.build(Path(self._folder.name), [levels[name] for name in names])
        inside = objects.BUILT.relative_to(objects.PACKAGE.parent)
        build_data["force_include"][self._folder.name] = inside.as_posix()
        # The code calls no function of Python's. Only an audit could promise `manylinux`.
        platform = next(tag for tag in platform_tags() if not tag.startswith(("many", "musl")))
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version, build_data, artifact_path):
        if hasattr(self, "_folder"):
            self._folder.cleanup()
