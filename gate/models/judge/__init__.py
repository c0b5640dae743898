"""A prompt and its reply -> a label, or the reason why there is none."""
