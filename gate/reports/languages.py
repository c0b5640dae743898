"""Moved."""

from gate.core.languages import LANGUAGES

__all__ = ["LANGUAGES"]
