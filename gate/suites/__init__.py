"""Suite declarations, their rows, their rubrics, and the choice of a sample."""
