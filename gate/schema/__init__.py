"""Frozen types. Stages meet only through these."""
