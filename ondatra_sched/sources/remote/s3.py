"""Finds the objects that an `s3://` pattern names, and mirrors those that changed."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from threading import Thread

from ondatra_sched.connections.s3 import Bucket, ObjectChanged, S3Object, split_url
from ondatra_sched.digest import digest
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.sources.files.patterns import ANY_DEPTH, is_glob, name_test
from ondatra_sched.sources.remote import mirror as mirrors
from ondatra_sched.sources.remote.mirror import LeftToDuckDB, Listed, Mirror

MOST_OBJECTS = 1_000_000  # under the part of a pattern that has no wildcard

_DOWNLOADS_AT_ONCE = 8
_ATTEMPTS = 3


def look(pattern: str, mirror: Mirror, environment: Environment, download: bool) -> Listed:
    """List the objects, and with `download` make the mirror hold exactly the versions that were listed."""
    if "?s3_" in pattern:
        raise LeftToDuckDB
    name = split_url(pattern)[0]
    bucket, attempts = Bucket(name, environment), _ATTEMPTS
    while True:
        objects = {f"s3://{name}/{found.key}": found for found in _matching(bucket, pattern)}
        try:
            if download:
                _download_changed(bucket, objects, mirror)
        except ObjectChanged:
            if attempts := attempts - 1:
                continue
            raise
        size = sum(found.size for found in objects.values())
        return Listed(digest(bucket.endpoint, objects), list(objects), size)


def _download_changed(bucket: Bucket, objects: Mapping[str, S3Object], mirror: Mirror) -> None:
    tags = {url: digest(bucket.endpoint, found) for url, found in objects.items()}
    waiting = deque(url for url in objects if mirror.tag(url) != tags[url])
    errors: list[Exception] = []

    def work() -> None:
        with suppress(IndexError):
            while not errors and (url := waiting.popleft()):
                try:
                    with mirror.draft() as draft:
                        bucket.download(objects[url], draft)
                        mirror.keep(url, tags[url], draft)
                except Exception as error:
                    errors.append(error)

    # Not a pool, whose threads would keep a stopped run from ending.
    threads = [Thread(target=work, daemon=True) for _ in range(min(len(waiting), _DOWNLOADS_AT_ONCE))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]


def _matching(bucket: Bucket, pattern: str) -> list[S3Object]:
    """Return the objects in the order in which DuckDB would read them."""
    key = split_url(pattern)[1]
    found = _glob(bucket, pattern, key) if is_glob(key) else []
    # A name that only looks like a pattern, such as `sales[1].csv`, is taken as it stands.
    if not found and key and (single := bucket.find(key)):
        found = [single]
    if sum(listed.size for listed in found) > mirrors.LARGEST_MIRROR:
        raise LeftToDuckDB
    return found


def _glob(bucket: Bucket, pattern: str, key: str) -> list[S3Object]:
    steps = [*key.split("/"), "*"] if key.split("/")[-1] == ANY_DEPTH else key.split("/")
    if steps.count(ANY_DEPTH) > 1:
        raise OndatraError(f"The pattern {pattern} has ** twice, which DuckDB does not allow.", "Keep one.")
    fixed = list(takewhile(lambda step: not is_glob(step), steps))
    tests = [None if step == ANY_DEPTH else name_test(step, "read_csv") for step in steps]
    found, folders = [], set()
    for count, listed in enumerate(bucket.objects("/".join(fixed), deep=len(steps) > len(fixed) + 1), 1):
        if count > MOST_OBJECTS:
            raise OndatraError(
                f"{pattern} makes the server list over {MOST_OBJECTS:,} objects.",
                "Name more of its folders before the first wildcard.",
            )
        folders.add(listed.key.rpartition("/")[0])
        if _fits(listed.key.split("/"), tests):
            found.append(listed)
    # Consoles and Spark leave an empty object for each folder, and one named _SUCCESS.
    return sorted(
        listed
        for listed in found
        if listed.size or ("." in listed.key.rpartition("/")[2] and listed.key not in folders)
    )


def _fits(names: Sequence[str], tests: Sequence[Callable[[str], bool] | None]) -> bool:
    """Tell whether each name passes its test, where None stands for any number of folders."""
    if None in tests:
        at = tests.index(None)
        tests = [*tests[:at], *[bool] * (len(names) - len(tests) + 1), *tests[at + 1 :]]
    return len(names) == len(tests) and all(
        test and test(name) for test, name in zip(tests, names, strict=True)
    )
