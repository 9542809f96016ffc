"""Every route is described, and guarded."""

import re

import pytest
import yaml
from openapi_spec_validator import validate

from cellwall.model.profile import Profile
from cellwall_server import bodies
from cellwall_server.routes import ROUTES
from server.rest import BASE_URL, OPERATIONS, SPECIFICATION, http

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
every_route = pytest.mark.parametrize(("method", "template"), OPERATIONS)


def path_of(template):
    return re.sub(r"\{\w+\}", "absent", template).removeprefix("/")


def test_the_description_is_valid_and_served(server):
    validate(SPECIFICATION)
    assert yaml.safe_load(server.send("GET", "openapi.yaml").text) == SPECIFICATION


def test_the_routes_are_those_described():
    written = {
        (method, template)
        for template, handler in ROUTES.items()
        for method in METHODS
        if getattr(handler, method.lower()).__module__.startswith("cellwall_server")
    }
    guarded = {(method, template) for template, handler in ROUTES.items() for method in handler.needs}
    assert written == guarded == set(OPERATIONS)


@pytest.mark.parametrize("model", bodies.Body.__subclasses__())
def test_bodies_are_those_described(model):
    described, actual = SPECIFICATION["components"]["schemas"][model.__name__], model.model_json_schema()
    assert described["properties"].keys() == actual["properties"].keys()
    assert described.get("required") == actual.get("required")


def test_every_profile_key_is_open_or_known_to_reach_the_host():
    closed = {
        "accel",
        "image",
        "dockerfile",
        "cluster",
        "queue_timeout",
        "backend",
        "python",
        "tools",
        "mounts",
        "project",
        "wheelhouse",
        "pool",
        "reuse",  # Its records outlive the sandbox, and would serve the next caller.
        *("packages", "network", "network_limit", "secrets"),
    }
    assert Profile.model_fields.keys() - bodies.OPEN_PROFILE_KEYS == closed


@every_route
def test_a_stranger_is_refused(server, method, template):
    # With a matching XSRF pair, nothing but authentication can refuse the request.
    stranger = {"Authorization": "token wrong", "Cookie": "_xsrf=ab", "X-XSRFToken": "ab"}
    response = server.send(method, path_of(template), headers=stranger, allow_redirects=False)
    assert (response.status_code, response.json()["error"]["code"]) == (403, "forbidden")


@every_route
def test_the_authorizer_is_asked(server, method, template):
    action, *resources = ROUTES[template].needs[method]
    assert (action == "read") == (method == "GET" and "101" not in OPERATIONS[method, template]["responses"])
    assert resources or template in ("/openapi.yaml", "/libraries/{library}")
    for resource in ("cellwall", *resources):
        denied = {"X-Deny": f"{action} {resource}"}
        assert server.refusal(method, path_of(template), headers=denied) == (403, "forbidden")


@every_route
def test_nothing_is_served_outside_the_base_url(server, method, template):
    with http() as client:
        url = f"{server.url.removesuffix(BASE_URL)}/cellwall/v1/{path_of(template)}"
        response = client.request(method, url, headers=server.authorization)
    assert response.status_code in (403, 404)
    assert "json" not in response.headers["Content-Type"]


@pytest.mark.parametrize(("method", "template"), [each for each in OPERATIONS if each[0] != "GET"])
def test_a_logged_in_browser_needs_the_xsrf_token(server, method, template):
    url, body = f"{server.url}cellwall/v1/{path_of(template)}", {"unknown": 1}
    with http() as browser:
        browser.get(f"{server.url}login")
        assert browser.get(f"{server.url}api/me", headers=server.authorization).ok
        forged = browser.request(method, url, json=body)
        genuine = browser.request(method, url, json=body, headers={"X-XSRFToken": browser.cookies["_xsrf"]})
    assert forged.status_code == 403
    assert "_xsrf" in forged.json()["error"]["message"]
    assert genuine.status_code in (400, 404)


def test_who_may_not_touch_files_cannot_reach_them_through_a_sandbox(server, sandbox):
    for denied in ({"X-Deny": "read contents"}, {"X-Deny": "write contents"}):
        for path, body in (
            ("sandboxes", {"notebook": server.notebook()}),
            ("sandboxes", {"profile": {"share": "folder"}}),
            (f"{sandbox.path}/fork", {}),
        ):
            assert server.refusal("POST", path, body, headers=denied) == (403, "forbidden")
    assert server.kernel_ids() == [sandbox.id]


@pytest.mark.parametrize(
    "data", [b"{", b"[]", b"\xff", b"[" * 100_000, b'{"notebook": 3}', b'{"profil": {}}'], ids=range(6)
)
def test_a_bad_body_is_refused(server, data):
    assert server.refusal("POST", "sandboxes", data=data) == (400, "invalid_argument")


def test_an_unknown_method_or_sandbox_is_refused(server):
    assert server.refusal("PUT", "sandboxes") == (405, "method_not_allowed")
    assert server.refusal("GET", "sandboxes/100%25s") == (404, "sandbox_not_found")
    assert "needs 'code'" in server.send("POST", "sandboxes/absent/execute").json()["error"]["message"]
