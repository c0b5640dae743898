"""Evidence of a regression that may be looked at after every instance."""

import math

STAKES = (0.3, 0.6, 1.2)


class Evidence:
    """The mean, over a few stakes, of the running product of 1 + tanh(stake x change).

    For an unchanged model a change is as likely up as down, so each factor averages 1, and by Ville's
    inequality the chance of ever reaching 1/alpha is at most alpha.
    """

    def __init__(self) -> None:
        self._logs = [0.0] * len(STAKES)

    def add(self, change: float) -> None:
        for i, stake in enumerate(STAKES):
            self._logs[i] += math.log(max(1 + math.tanh(stake * change), 1e-300))

    @property
    def value(self) -> float:
        return sum(math.exp(min(log, 700)) for log in self._logs) / len(STAKES)
