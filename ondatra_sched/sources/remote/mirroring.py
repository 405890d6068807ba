"""Asks the servers of a scan's addresses what they hold. An idle tick imports it, so it stays light."""

from collections.abc import Sequence
from importlib import import_module

from ondatra_sched.digest import digest
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.layout import Layout
from ondatra_sched.sources.remote.mirror import Listed, Mirror

# For each scheme, the module that has its `look(pattern, mirror, environment, download)`.
SCHEMES = {"s3": "s3", "http": "http", "https": "http"}


def look(
    patterns: Sequence[str], mirror: Mirror, environment: Environment, *, download: bool
) -> list[Listed]:
    """Return what each pattern names. With `download`, the mirror then holds exactly those files."""
    modules = (import_module(f"{__package__}.{SCHEMES[pattern.partition(':')[0]]}") for pattern in patterns)
    found: list[Listed] = [
        module.look(pattern, mirror, environment, download)
        for module, pattern in zip(modules, patterns, strict=True)
    ]
    if download:
        mirror.keep_only([url for listed in found for url in listed.urls])
    return found


def version_of(found: Sequence[Listed]) -> str:
    return digest([listed.version for listed in found])


def probe(layout: Layout, argument: tuple[Sequence[str], str]) -> str:
    """Return the present version of a scan's files, for an idle tick."""
    patterns, salt = argument
    return version_of(look(patterns, Mirror(layout, salt), Environment(layout), download=False))
