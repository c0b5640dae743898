from tests.store.team import team

__all__ = ["team"]
