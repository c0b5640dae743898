"""Pure, seeded statistics. The instance is the unit throughout: its prompts rise and fall together."""
