"""Finds the endpoint, region and keys for S3 where the AWS tools keep them."""

import os
import re

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment

_KEYS = ("access_key_id", "secret_access_key", "session_token")
# With one of these set, obstore asks the cluster or the container for the keys of a role.
_ROLE_VARIABLES = (
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)
_PROCESS_TIMEOUT = 60


def s3_settings(environment: Environment) -> dict[str, str]:
    """Return obstore's settings. Variables win over the profile; with no keys, requests go unsigned."""
    get = environment.get
    profile = _profile(environment)
    settings = {
        "region": get("AWS_REGION") or get("AWS_DEFAULT_REGION") or profile.get("region"),
        "endpoint": get("AWS_ENDPOINT_URL_S3") or get("AWS_ENDPOINT_URL") or profile.get("endpoint_url"),
    }
    keys = {key: get(f"AWS_{key.upper()}") or "" for key in _KEYS}
    if not (keys["access_key_id"] or keys["secret_access_key"]):
        keys = _profile_keys(profile)
    if bool(keys["access_key_id"]) != bool(keys["secret_access_key"]):
        raise OndatraError(
            "Only one of the two keys for S3 is set.", "Set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    for secret in keys.values():
        environment.hide(secret)
    # obstore's client panics on a value that does not fit in a header.
    for name, value in {**settings, **keys}.items():
        if value and not re.fullmatch(r"[!-~]+", value):
            raise OndatraError(
                f"The {name} for S3 has a space or a character that is not ASCII.", "Check its line in .env."
            )
    # Away from EC2 the instance's address never answers, so it is asked only on request.
    has_role = any(map(os.environ.get, _ROLE_VARIABLES)) or get("AWS_EC2_METADATA_DISABLED") == "false"
    settings["skip_signature"] = "false" if keys["access_key_id"] or has_role else "true"
    settings["metadata_endpoint"] = get("AWS_EC2_METADATA_SERVICE_ENDPOINT")
    return {name: value for name, value in {**settings, **keys}.items() if value}


def _profile(environment: Environment) -> dict[str, str]:
    name = environment.get("AWS_PROFILE") or "default"
    config = environment.get("AWS_CONFIG_FILE") or "~/.aws/config"
    credentials = environment.get("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials"
    found = {
        **_section(config, name if name == "default" else f"profile {name}"),
        **_section(credentials, name),
    }
    if not found and name != "default":
        raise OndatraError(
            f"The AWS profile {name} is in neither {config} nor {credentials}.", "Check AWS_PROFILE."
        )
    return found


def _section(path: str, name: str) -> dict[str, str]:
    if not os.path.isfile(os.path.expanduser(path)):
        return {}
    import configparser

    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(os.path.expanduser(path), "utf-8-sig")
    except (configparser.Error, UnicodeError):
        # The parser's message would quote a line, which may hold a key.
        raise OndatraError(f"{path} is not a valid AWS settings file.", "Run `aws configure`.") from None
    return dict(parser[name]) if name in parser else {}


def _profile_keys(profile: dict[str, str]) -> dict[str, str]:
    keys = {key: profile.get(f"aws_{key}", "") for key in _KEYS}
    if keys["access_key_id"]:
        return keys
    if "credential_process" in profile:
        return _process_keys(profile["credential_process"])
    if profile.keys() & {"role_arn", "sso_session", "sso_start_url"}:
        raise OndatraError(
            "The AWS profile signs in by a role or by SSO, which needs the AWS command line.",
            "Set AWS_PROFILE to a new profile with the line "
            "`credential_process = aws configure export-credentials --profile NAME`.",
        )
    return keys


def _process_keys(command: str) -> dict[str, str]:
    import json
    import shlex
    import subprocess

    try:
        arguments = command if os.name == "nt" else shlex.split(command)
        no_window = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # under pythonw, it would open one
        done = subprocess.run(
            arguments, capture_output=True, check=True, timeout=_PROCESS_TIMEOUT, creationflags=no_window
        )
        answer = json.loads(done.stdout)
        keys = answer["AccessKeyId"], answer["SecretAccessKey"], answer.get("SessionToken") or ""
    except (OSError, subprocess.SubprocessError, ValueError, LookupError, TypeError):
        raise OndatraError(
            "The credential_process of the AWS profile gave no keys.", "Run it by hand to see why."
        ) from None
    return dict(zip(_KEYS, keys, strict=True))
