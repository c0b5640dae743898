"""Flags, variables and YAML, merged once; and the endpoints that they describe."""
