"""Reading files as people save them, and writing them so that a crash loses nothing."""
