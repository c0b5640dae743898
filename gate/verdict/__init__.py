"""Pure: a run and the terms that it is set against -> checks, a verdict and a summary."""
