"""Where the code is hosted: the base commit's files, labels and comments."""
