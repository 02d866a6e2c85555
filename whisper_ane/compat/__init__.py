"""The Python interfaces of openai-whisper, faster-whisper and mlx-whisper, on this runtime."""
