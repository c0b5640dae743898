"""Pure. A run beside its criteria -> typed findings -> what to ask next, or a verdict -> words."""
