"""The half of Whisper that runs on the CPU, a token at a time."""
