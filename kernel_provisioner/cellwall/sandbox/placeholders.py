"""The variables that stand for secrets in a guest.

Those of `aws` are worked out by this module as a program, so that a supervisor need not load botocore.
"""

import os
from collections.abc import Mapping
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.secrets import AWS, aws_key_id, aws_session, placeholder_for, unusable
from cellwall.sandbox import job
from cellwall.store.home import Home


async def placeholders(home: Home, secrets: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    variables = {name: placeholder_for(name) for name, each in secrets.items() if each.get("kind") != AWS}
    for name in secrets.keys() - variables.keys():
        variables |= await job.run(
            home, "sandbox.placeholders", {"name": name, **secrets[name]}, job.say_nothing
        )
    return variables


def _aws_variables(name: str, written: Mapping[str, Any]) -> dict[str, str]:
    """With the host's region and endpoint, so that clients go where they would outside."""
    try:
        config = (session := aws_session(written)).get_scoped_config()
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    except ImportError:
        raise unusable(name, "it needs botocore. Run: pip install 'cellwall[aws]'") from None
    except Exception as error:
        raise unusable(name, str(error)) from None
    endpoints = (
        *map(os.environ.get, ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")),
        config.get("endpoint_url"),
    )
    variables = dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), region) | {
        "AWS_ACCESS_KEY_ID": aws_key_id(name),
        "AWS_SECRET_ACCESS_KEY": placeholder_for(name),
        "AWS_ENDPOINT_URL": next(filter(None, endpoints), None),
        "AWS_ALLOW_HTTP": os.environ.get("AWS_ALLOW_HTTP"),
    }
    return {key: value for key, value in variables.items() if value}


if __name__ == "__main__":
    job.serve(
        lambda home, told, scratch: _aws_variables(told["name"], told),
        lambda why: SandboxError(
            ErrorCode.HOST_FAULT, f"The host's settings for AWS could not be read: {why}."
        ),
    )
