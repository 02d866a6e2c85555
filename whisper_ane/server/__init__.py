"""OpenAI's audio API, served from this machine."""
