"""Plans a run, makes its calls and writes its reports; and the commands that work on runs."""
