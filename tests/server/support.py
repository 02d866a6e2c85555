"""Clients for the servers that these tests start on loopback."""

import base64
import socket

import httpx
import numpy as np
import openai
import soxr

from tests.support import RATE, THANKS, TRAIN

COMPLETED = "conversation.item.input_audio_transcription.completed"


def client_of(url, key="unused"):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


def ask(client, file=TRAIN, **options):
    return client.audio.transcriptions.create(file=file, **{"model": "gpt-transcribe", **options})


def begin_upload(url, share=1.0):
    """A connection that has sent this share of an upload, and the rest of its bytes."""
    files = {"file": THANKS.read_bytes()}
    request = httpx.Request("POST", f"{url}/v1/audio/transcriptions", files=files)
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    body = request.read()
    sent = round(share * len(body))
    connection = socket.create_connection((request.url.host, request.url.port), timeout=120)
    connection.sendall(f"POST {request.url.path} HTTP/1.1\r\n{head}\r\n".encode() + body[:sent])
    return connection, body[sent:]


def pcm(samples, rate=24_000):
    return (np.clip(soxr.resample(samples, RATE, rate), -1, 1) * 32767).astype("<i2").tobytes()


def append(connection, data, piece=48_001):
    """The odd size makes events end in the middle of a sample."""
    for start in range(0, len(data), piece):
        audio = base64.b64encode(data[start : start + piece]).decode()
        connection.input_audio_buffer.append(audio=audio)


def events_until(connection, last_type, count=1):
    events = []
    for event in connection:
        events.append(event)
        assert event.type != "error" or last_type == "error", event
        count -= event.type == last_type
        if not count:
            return events
    raise AssertionError(f"the connection ended after {events}")
