"""What every stage shares: a few frozen types, errors, text and files."""
