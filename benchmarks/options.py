"""What the command line asks of a suite."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from benchmarks.contestants import require
from benchmarks.datasets import MissingError

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    """The chosen sets and contestants; choosing none means all."""

    sets: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    sweep: bool = False

    def load(self, loaders: Mapping[str, Callable[[], T]]) -> Iterator[tuple[str, T]]:
        """Each chosen set with its name, one at a time. A missing one is reported and skipped."""
        for name, loader in loaders.items():
            if not self.sets or name in self.sets:
                try:
                    yield name, loader()
                except MissingError as reason:
                    _skip(name, reason)

    def contestants(
        self, names: Iterable[str], require: Callable[[str], None] = require
    ) -> list[str]:
        """The chosen contestants. A missing one is reported and skipped."""
        present = []
        for name in names:
            if not self.only or name in self.only:
                try:
                    require(name)
                    present.append(name)
                except MissingError as reason:
                    _skip(name, reason)
        return present


def _skip(name: str, reason: MissingError) -> None:
    print(f"Skipped {name}: {reason}\n", flush=True)
