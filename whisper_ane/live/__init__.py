"""Live text from audio that arrives in pieces."""
