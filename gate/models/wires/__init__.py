"""One pure encoder and decoder for each API."""
