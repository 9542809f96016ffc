"""The scripts that draw the charts of a saved notebook."""

from importlib.metadata import version

import pytest


def test_the_sealed_library_is_served_and_stands_in_for_another_version(server):
    response = server.send("GET", f"libraries/plotly-{version('plotly')}")
    assert response.headers["Content-Type"] == "application/octet-stream"
    assert b"plotly.js v" in response.content[:200]
    assert b"plotly.js v" in server.send("GET", "libraries/plotly-0.0.1").content[:200]


@pytest.mark.parametrize("name", ["bokeh-3.0", "*", "..%2Fgate.key"])
def test_no_other_file_is_served(server, name):
    assert server.refusal("GET", f"libraries/{name}") == (404, "file_not_found")
