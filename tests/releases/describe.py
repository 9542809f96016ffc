"""A program: prints the surface of the unpacked wheel in its working folder, which is first on the path.

It starts no sandbox. What only a running one shows is described by `observe.py`.
"""

import asyncio
import importlib.util
import json
import os
import re
import sys
from importlib import metadata
from pathlib import Path

import click
import yaml
from mcp import Client, StdioServerParameters

import cellwall
from cellwall.cli import cellwall as command_line
from releases.surface import Surface

WHEEL = Path.cwd()
# Their keys are in the docs. The modules that hold them are not, and have moved.
_MODELS = "cellwall.model" if importlib.util.find_spec("cellwall.model") else "cellwall"
Policy = importlib.import_module(f"{_MODELS}.policy").Policy
Profile = importlib.import_module(f"{_MODELS}.profile").Profile


def add_package(surface):
    for name in cellwall.__all__:
        value = getattr(cellwall, name)
        (surface.add_class if isinstance(value, type) else surface.add_function)(name, value)
        surface.add(f"cellwall exports {name}")
    sdk = importlib.import_module("cellwall.sdk")
    surface.add(*(f"cellwall.sdk exports {name}" for name in sdk.__all__ if hasattr(sdk, name)))
    surface.add(*(f"{path.parent.name} is typed" for path in WHEEL.glob("*/py.typed")))


def add_installation(surface):
    """What Jupyter's configuration and a user's requirements refer to by name."""
    (distribution,) = metadata.distributions(path=[str(WHEEL)])
    surface.add(*(f"the extra {name}" for name in distribution.metadata.get_all("Provides-Extra")))
    for entry in distribution.entry_points:
        surface.add(f"the entry point {entry.group}:{entry.name} loads {entry.load().__name__}")
    (data,) = WHEEL.glob("*.data/data")
    surface.add(*(f"the kernel {path.name}" for path in data.glob("share/jupyter/kernels/*")))
    for path in data.glob("etc/jupyter/jupyter_server_config.d/*.json"):
        for module in json.loads(path.read_text())["ServerApp"]["jpserver_extensions"]:
            surface.add(f"the server extension {importlib.import_module(module).__name__}")
    for path in data.glob("share/jupyter/labextensions/*/schemas/*/plugin.json"):
        surface.add_schema(
            f"Lab's settings of {path.parent.name}", json.loads(path.read_text()), is_input=True
        )
    for path in data.glob("share/jupyter/labextensions/*/static/*.js"):
        surface.add(*(f"Lab's id {name}" for name in re.findall(r'"(cellwall:[a-z-]+)"', path.read_text())))


def add_settings(surface):
    for name, model in (("profile", Profile), ("policy", Policy)):
        schema = model.model_json_schema()
        # A default that depends on other keys is known only once it has been checked.
        for key, each in schema["properties"].items():
            if each.get("default", "") is None:
                each["default"] = getattr(model(), key)
        surface.add_schema(name, schema, is_input=True)


def add_command(surface, name, command):
    context, surface.required[name] = click.Context(command), []
    surface.add(f"the command {name}")
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for parameter in command.params:
        info = parameter.to_info_dict()
        is_argument = parameter in arguments
        for flag in [f"argument {arguments.index(parameter)}"] if is_argument else info["opts"]:
            subject = f"{name} {flag}"
            surface.add(f"{subject} takes {0 if info.get('is_flag') else info['nargs']} values")
            surface.add(*(f"{subject} may be {choice}" for choice in info["type"].get("choices", ())))
            if info["multiple"]:
                surface.add(f"{subject} may be repeated")
            if info["required"]:
                surface.required[name].append(flag)
            else:
                surface.add(f"{subject} defaults to {info['default']!r}")
    if isinstance(command, click.Group):
        if command.invoke_without_command:
            surface.add(f"{name} needs no subcommand")
        for each in command.list_commands(context):
            add_command(surface, f"{name} {each}", command.get_command(context, each))


async def add_tools(surface, *flags):
    start = (
        "from importlib.metadata import entry_points as e; e(group='console_scripts')['cellwall'].load()()"
    )
    server = StdioServerParameters(
        command=sys.executable, args=["-c", start, "mcp", "--pool=0", *flags], env=dict(os.environ)
    )
    async with Client(server) as client:
        for tool in (await client.list_tools()).tools:
            surface.add_schema(" ".join(["mcp", *flags, tool.name]), tool.input_schema, is_input=True)


def _resolved(node, document):
    if isinstance(node, list):
        return [_resolved(each, document) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        return _resolved(document["components"][section][name], document)
    return {key: _resolved(value, document) for key, value in node.items()}


def add_routes(surface):
    """The server's own tests hold its routes and its answers to these two files."""
    document = yaml.safe_load((WHEEL / "cellwall_server/openapi.yaml").read_text())
    for path, item in _resolved(document["paths"], document).items():
        shared = item.pop("parameters", [])
        for method, operation in item.items():
            route = f"{method.upper()} {document['servers'][0]['url'].removeprefix('{base_url}')}{path}"
            query = [each for each in shared + operation.get("parameters", []) if each["in"] == "query"]
            surface.add(*(f"{route} takes ?{each['name']}" for each in query))
            surface.required[route] = [f"?{each['name']}" for each in query if each.get("required")]
            for mime, body in operation.get("requestBody", {}).get("content", {}).items():
                surface.add(f"{route} takes {mime}")
                surface.add_schema(f"{route} body", body.get("schema", {}), is_input=True)
            for status, response in operation["responses"].items():
                surface.add(f"{route} answers {status}")
                for mime, body in response.get("content", {}).items():
                    surface.add_schema(f"{route} {status} {mime}", body.get("schema", {}), is_input=False)
    event = yaml.safe_load((WHEEL / "cellwall_server/event.yaml").read_text())
    surface.add_schema(event["$id"], event, is_input=False)


def add_statuses(surface):
    from cellwall_server.errors import refusal_of

    for code in cellwall.ErrorCode:
        surface.add(f"{code} has status {refusal_of(500, cellwall.SandboxError(code, '')).status_code:d}")
    for status in (400, 403, 404, 405, 409, 500):
        surface.add(f"status {status} has the code {refusal_of(status, None).body['code']}")


async def main():
    assert Path(cellwall.__file__).is_relative_to(WHEEL)
    surface = Surface()
    for add in (add_package, add_installation, add_settings, add_routes, add_statuses):
        add(surface)
    add_command(surface, "cellwall", command_line)
    await asyncio.gather(add_tools(surface), add_tools(surface, "--one-shot"))
    print(surface.to_json())


if __name__ == "__main__":
    asyncio.run(main())
