"""Calls to the target and the judge, whichever API they speak."""
