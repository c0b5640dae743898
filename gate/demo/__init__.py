"""The tour: the real pipeline over real HTTP, against a scripted endpoint with harmless prompts."""
