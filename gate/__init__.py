"""safety-gate. The names in `__all__` are public; every module below is private."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from gate.version import __version__

if TYPE_CHECKING:
    from gate.api import Check, Figure, GateError, InputError, SuiteResult, Summary, check, load_result, run

__all__ = [
    "Check",
    "Figure",
    "GateError",
    "InputError",
    "SuiteResult",
    "Summary",
    "__version__",
    "check",
    "load_result",
    "run",
]


class _Package(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        # Loaded on first use, so that `--help` stays quick. A plain `__getattr__` would not do: importing the
        # package `gate.run` sets an attribute, which would hide the function of that name.
        if name in __all__ and name != "__version__":
            return getattr(import_module("gate.api"), name)
        return super().__getattribute__(name)


sys.modules[__name__].__class__ = _Package
