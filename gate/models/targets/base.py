"""The former name of `targets.target`, until the runner imports that."""

from gate.models.targets.target import Target

__all__ = ["Target"]
