"""OpenAI's audio and realtime APIs, and whisper.cpp's, served from this machine."""
