"""`history`: baselines and runs in order of time."""
