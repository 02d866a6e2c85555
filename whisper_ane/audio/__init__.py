"""Sound: reading it, turning it into mel frames, and finding the speech in it."""

SAMPLE_RATE = 16_000
WINDOW_SAMPLES = 30 * SAMPLE_RATE
