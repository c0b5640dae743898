"""GitHub: its events, its REST API and its runner. Gitea speaks the same."""
