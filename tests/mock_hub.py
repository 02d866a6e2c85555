"""A stand-in for Hugging Face, on loopback."""

import http.server
import json

from whisper_ane.common.files import digest_of

TOKEN = "hf_mine"


class MockHub(http.server.ThreadingHTTPServer):
    """`files` maps /owner/name/resolve/revision/file to a path. It serves only TOKEN's holder."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.requests, self.commit = {}, [], "a" * 40

    def answer(self, path, authorization):
        path = path.partition("?")[0].removeprefix("/api/models").replace("/tree/", "/resolve/")
        repository = path.partition("/resolve/")[0]
        if repository.endswith("/gated"):
            return 403, {"X-Error-Code": "GatedRepo"}, b""
        is_known = any(name.startswith(f"{repository}/") for name in self.files)
        if not is_known or authorization != f"Bearer {TOKEN}":
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        if file := self.files.get(path):
            return 200, {"X-Repo-Commit": self.commit, "ETag": digest_of(file)}, file.read_bytes()
        names = [name.rpartition("/")[2] for name in self.files if name.startswith(path)]
        if not names:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        listing = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names]
        return 200, {}, json.dumps(listing).encode()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, headers, body = self.server.answer(self.path, self.headers["Authorization"])
        self.send_response(status)
        for pair in {**headers, "Content-Length": len(body)}.items():
            self.send_header(*pair)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET
