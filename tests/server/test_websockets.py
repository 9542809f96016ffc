"""How the server's WebSocket to a kernel is set up."""

import json
import re
from contextlib import closing

import pytest
import websocket
from jupyter_client.session import Session

from support.kernels import PATIENCE, SANDBOX, STOCK


@pytest.mark.parametrize(("kernel", "is_prompt"), [(SANDBOX, "True"), (STOCK, "False")])
def test_only_a_sandboxed_kernels_messages_are_sent_without_delay(server, kernel, is_prompt):
    """The answer comes from the connection class that the server is configured with, so that still counts."""
    kernel_id = server.open(server.notebook(), kernel)
    url = f"ws{server.url.removeprefix('http')}api/kernels/{kernel_id}/channels"
    options = {"header": server.authorization, "timeout": PATIENCE, "http_no_proxy": ["127.0.0.1"]}
    request = Session().msg("execute_request", {"code": "6 * 7", "silent": False}) | {"channel": "shell"}
    with closing(websocket.create_connection(url, **options)) as channels:
        channels.send(json.dumps(request, default=str))
        while (message := json.loads(channels.recv()))["msg_type"] != "execute_result":
            pass
    assert message["content"]["data"] == {"text/plain": "42"}
    assert re.findall(rf"{kernel_id} sends without delay: (\w+)", server.log) == [is_prompt]
