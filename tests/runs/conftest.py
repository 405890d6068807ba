from tests.runs.services import mailbox, server, tls_server

__all__ = ["mailbox", "server", "tls_server"]
