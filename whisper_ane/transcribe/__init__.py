"""Recordings and live audio, as a stream of windows through the encoder and the decoder."""
