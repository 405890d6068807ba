"""Reaches this user's systemd, and logind."""

import os
from functools import cached_property

from ondatra_sched.schedule.account import user_id, user_name
from ondatra_sched.schedule.programs import Reply, call


class Manager:
    def control(self, *arguments: str) -> Reply:
        return call(["systemctl", "--user", *arguments], self._environment)

    @cached_property
    def probe(self) -> Reply:
        """Ask the manager for its environment, which fails where there is no manager."""
        return self.control("show-environment")

    def folder(self, variable: str, default: str) -> str:
        """Return an XDG folder as the manager has it, which need not be as the shell has it."""
        variables = dict(line.partition("=")[::2] for line in self.probe.text.splitlines())
        found = (os.environ if self.probe.code else variables).get(variable, "")
        return found if os.path.isabs(found) else os.path.expanduser(default)

    def states(self, prefix: str) -> dict[str, str]:
        """Return the active state of each unit in the manager's memory."""
        if self.probe.code:
            return {}
        reply = self.control("list-units", "--all", "--full", "--plain", "--no-legend", f"{prefix}*")
        if reply.code:
            raise reply.error("See `systemctl --user status`.")
        return {words[0]: words[2] for words in map(str.split, reply.text.splitlines()) if len(words) > 2}

    @cached_property
    def _environment(self) -> dict[str, str]:
        """Return the environment with this user's runtime folder, which `su` leaves unset or wrong."""
        environment = dict(os.environ)
        named = environment.get("XDG_RUNTIME_DIR")
        if not named or (os.path.exists(named) and os.stat(named).st_uid != user_id()):
            environment["XDG_RUNTIME_DIR"] = f"/run/user/{user_id()}"
            environment.pop("DBUS_SESSION_BUS_ADDRESS", None)
        return environment


def linger() -> bool | None:
    """Return whether the manager runs with nobody logged in, or None if logind does not say."""
    reply = call(["loginctl", "show-user", str(user_id()), "--property=Linger"])
    return {"Linger=yes": True, "Linger=no": False}.get(reply.text.strip())


def enable_linger() -> bool:
    return call(["loginctl", "--no-ask-password", "enable-linger", str(user_id())]).code == 0


def linger_command() -> str:
    return f"`sudo loginctl enable-linger {user_name()}`"
