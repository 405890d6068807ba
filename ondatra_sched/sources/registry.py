"""Says which class of source reads what a query names."""

from ondatra_sched.sources.remote.mirroring import SCHEMES
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sources.source import ScanSource


def class_of(scan: Scan) -> type[ScanSource]:
    if scan.function == "connection":
        from ondatra_sched.sources.databases.source import DatabaseSource

        return DatabaseSource
    if any(pattern.startswith(f"{scheme}://") for pattern in scan.patterns[:1] for scheme in SCHEMES):
        from ondatra_sched.sources.remote.source import RemoteSource

        return RemoteSource
    from ondatra_sched.sources.files.source import FileSource

    return FileSource
