import re
from pathlib import Path

import yaml

import cellwall_server
from cellwall.model.control_calls import BY_NAME, Checkpoints, Fork, Undo
from cellwall.supervisor.calls import access, changes, programs, sandbox, states
from cellwall.supervisor.control import handlers_of

SERVERS = (
    sandbox.SandboxCalls,
    states.StateCalls,
    access.AccessCalls,
    programs.ProgramCalls,
    changes.ChangeCalls,
)


def test_every_call_has_one_handler_unless_a_server_answers_it():
    handled = [call.call_name for each in SERVERS for call in handlers_of(object.__new__(each))]
    assert sorted([*handled, Fork.call_name, Checkpoints.call_name]) == sorted(BY_NAME)


def test_every_route_is_one_of_the_rest_api():
    paths = yaml.safe_load(Path(cellwall_server.__file__).with_name("openapi.yaml").read_text())["paths"]
    offered = {
        f"{method.upper()} {re.sub(r'.*/sandboxes/[^/]+|/.path.$', '', path) or '/'}"
        for path in paths
        for method in paths[path]
    }
    assert {each.route for each in BY_NAME.values()} - offered == {""}


def test_only_arguments_that_differ_from_their_defaults_are_sent():
    assert Undo(1, force=True).arguments() == {"force": True} and Undo(True).arguments() == {"n": True}
