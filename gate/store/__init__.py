"""Run folders and baselines: the formats that every later release must open."""
