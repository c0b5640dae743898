"""safety-gate. The names in `__all__` are public; every module below is private."""

from importlib import import_module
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


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` does not wait for numpy.
    if name in __all__:
        return getattr(import_module("gate.api"), name)
    raise AttributeError(f"module 'gate' has no attribute {name!r}")
