"""Libraries that take longer to import than a small job does, and are imported on first use.

SciPy brings its own copy of BLAS, so use it once before `one_blas_thread` if that is to hold it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["linalg", "pa", "pc", "sparse", "special"]


class _Module:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):  # as when doctest or pickle looks at everything in a module
            raise AttributeError(name)
        vars(self)[name] = found = getattr(import_module(self.__name__), name)
        return found


_NAMES = "pyarrow", "pyarrow.compute", "scipy.linalg", "scipy.sparse", "scipy.special"

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.compute as pc
    from scipy import linalg, sparse, special
else:
    pa, pc, linalg, sparse, special = map(_Module, _NAMES)


def import_all() -> None:
    """For a process whose first job must be like its later ones."""
    for name in _NAMES:
        import_module(name)
