"""Forced alignment of a user's own script, for recordings of any length.

The recording is transcribed first. Wherever the script and the transcript agree, the script's words
take the transcript's times. Elsewhere the script's words are forced through the decoder, which both
times them and says whether they were spoken.
"""
