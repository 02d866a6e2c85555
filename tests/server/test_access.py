"""Origins, hosts and keys, on HTTP and on the WebSocket."""

import json
import re

import httpx
import openai
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.server.support import ask, client_of
from whisper_ane.cli.commands import parser_of
from whisper_ane.common.errors import OptionError
from whisper_ane.server.settings import Settings

PAGE = "https://page.example"
ROUTES = [("GET", "/health"), ("GET", "/v1/models"), ("POST", "/inference")]


def socket_status(url, key="unused", **headers):
    try:
        with client_of(url, key).realtime.connect(extra_headers=headers) as connection:
            assert connection.recv().type == "session.created"
    except InvalidStatus as error:
        assert json.loads(error.response.body)["error"]["message"]
        return error.response.status_code
    return 101


def test_foreign_pages_are_refused_everywhere(url):
    with httpx.Client(base_url=url) as http:
        for headers in ({"Origin": PAGE}, {"Origin": "null"}, {"Host": "page.example"}):
            for method, path in ROUTES:
                assert http.request(method, path, headers=headers).status_code == 403
    assert socket_status(url, Origin=PAGE) == 403
    assert socket_status(url, Origin=url) == 101  # as websocket-client sends it


def test_a_wrong_key_is_refused_everywhere(serve):
    url = serve(api_key="secret")
    with pytest.raises(openai.AuthenticationError):
        ask(client_of(url, "wrong"))
    for method, path in ROUTES:
        assert httpx.request(method, url + path).status_code == 401
    assert socket_status(url, "wrong") == 401
    assert socket_status(url, "secret", Origin=PAGE) == 403
    assert socket_status(url, "secret") == 101


def test_a_browser_gives_its_key_as_a_subprotocol(serve):
    url = serve(api_key="secret", allow_origin=[PAGE]).replace("http", "ws") + "/v1/realtime"
    with connect(
        url, origin=PAGE, subprotocols=["realtime", "openai-insecure-api-key.secret"]
    ) as s:
        assert s.subprotocol == "realtime"
    with pytest.raises(InvalidStatus, match="401"):
        connect(url, origin=PAGE, subprotocols=["realtime", "openai-insecure-api-key.wrong"])


@pytest.mark.parametrize(
    "headers", [{"Origin": "app://obsidian.md"}, {"Host": "host.docker.internal:8000"}]
)
def test_a_refusal_names_the_flag_that_allows_it(serve, caplog, headers):
    message = httpx.get(f"{serve()}/health", headers=headers).json()["error"]["message"]
    assert message in caplog.text
    flags = parser_of("serve").parse(re.search("`(.*)`", message)[1].split())
    url = serve(allow_origin=flags.allow_origin, allow_host=flags.allow_host)
    assert httpx.get(f"{url}/health", headers=headers).status_code == 200
    assert httpx.get(f"{url}/health", headers={"Host": "page.example"}).status_code == 403


@pytest.mark.parametrize("allowed", ["*", PAGE, "http://a.example, HTTPS://Page.example/app/"])
def test_an_allowed_page_can_read_the_answers(serve, allowed):
    url = serve(api_key="secret", allow_origin=[allowed])
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    with httpx.Client(base_url=url, headers={"Origin": PAGE}) as http:
        answers = [
            http.options("/v1/audio/transcriptions", headers=asking),
            http.get("/v1/models", headers={"Authorization": "Bearer secret"}),
            http.get("/v1/models"),
        ]
    assert [answer.status_code for answer in answers] == [200, 200, 401]
    assert all(answer.headers["access-control-allow-origin"] in ("*", PAGE) for answer in answers)
    assert socket_status(url, "secret", Origin=PAGE) == 101


def test_settings_that_cannot_work_are_refused():
    with pytest.raises(OptionError, match="needs a key"):
        Settings(host="0.0.0.0")
    with pytest.raises(OptionError, match="with its scheme"):
        Settings(allow_origin=["page.example"])
