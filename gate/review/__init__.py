"""Reading a run and ruling on its labels: `review`, `diff` and `correct`."""
