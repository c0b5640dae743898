"""GitLab: its pipelines' variables and its REST API."""
