"""The containers of one run, and their network. Every call here blocks on the engine."""

import os
import secrets
import sys
from contextlib import suppress
from ipaddress import ip_network
from pathlib import Path
from typing import Any

from docker.errors import DockerException, NotFound
from docker.types import Mount

from meshbandit._base import InputError
from meshbandit._base.system import log
from meshbandit._mesh.transport import TOKEN_VARIABLE
from meshbandit_deploy._hosting import Death
from meshbandit_deploy._process import IMAGE_USER

LABEL = "meshbandit.run"


class Fleet:
    """Creates, watches and removes them. All carry a label with the fleet's name."""

    def __init__(self, engine: Any, image: str) -> None:
        self._engine, self._image = engine, image
        entry_point = engine.inspect_image(image)["Config"].get("Entrypoint") or [""]
        self._command = [] if entry_point[-1].endswith("meshbandit-agent") else ["agent"]
        self.name = f"meshbandit-{secrets.token_hex(4)}"
        self._labelled = {"label": f"{LABEL}={self.name}"}
        self._running: dict[str, int] = {}  # Each container's site.

    def connect(self, *, reaches_outside: bool) -> tuple[str, str]:
        """Make the network. Gives the address for this process to bind, and its name in there."""
        system = self._engine.info()
        is_virtual = sys.platform != "linux" or "Docker Desktop" in system["OperatingSystem"]
        is_internal = not (is_virtual or reaches_outside)
        self._engine.create_network(self.name, internal=is_internal, labels={LABEL: self.name})
        if is_virtual:
            return "127.0.0.1", "host.docker.internal"
        subnet = self._engine.inspect_network(self.name)["IPAM"]["Config"][0]
        gateway = subnet.get("Gateway") or str(ip_network(subnet["Subnet"])[1])
        return gateway, gateway

    def create(self, site: int, words: list[str], token: str, folders: dict[str, Path]) -> None:
        """``folders`` has the host's folder for each that the agent writes to."""
        # The user's own id, so that the user can read and delete what is written, unless root's.
        user, group = (os.getuid(), os.getgid()) if os.getuid() else (IMAGE_USER, IMAGE_USER)
        for folder in folders.values():
            _hand_over(folder, user, group)
        self._engine.create_container(
            self._image,
            [*self._command, *words],
            name=f"{self.name}-{site}",
            user=f"{user}:{group}",
            environment={TOKEN_VARIABLE: token},
            labels={LABEL: self.name},
            host_config=self._engine.create_host_config(
                network_mode=self.name,
                init=True,
                read_only=True,
                tmpfs={"/tmp": ""},
                cap_drop=["ALL"],
                security_opt=["no-new-privileges:true"],
                mounts=[Mount(at, str(each.resolve()), "bind") for at, each in folders.items()],
            ),
        )

    def start(self, site: int) -> None:
        self._engine.start(f"{self.name}-{site}")
        self._running[f"/{self.name}-{site}"] = site

    def deaths(self) -> list[Death]:
        """The agents that have ended badly since the last call."""
        alive = {each["Names"][0] for each in self._engine.containers(filters=self._labelled)}
        ended = [(self._running.pop(name), name) for name in self._running.keys() - alive]
        return [death for site, name in ended if (death := self._death(site, name.lstrip("/")))]

    def _death(self, site: int, container: str) -> Death | None:
        try:
            code = self._engine.inspect_container(container)["State"]["ExitCode"]
            last_words = self._engine.logs(container, tail=1).decode(errors="replace").strip()
        except NotFound:
            return Death(site, "its container was removed", is_crash=False)
        is_crash = code > 128  # 128 plus the number of a signal.
        cause = f"its container exited with {code}"
        if last_words and not is_crash:
            cause = last_words.removeprefix("error: ")
        return Death(site, cause, is_crash, is_bad_input=code == 2) if code else None

    def remove(self) -> None:
        """By label, since an interrupt may have come between a creation and its answer."""
        try:
            for container in self._engine.containers(all=True, filters=self._labelled):
                with suppress(NotFound):
                    self._engine.remove_container(container["Id"], v=True, force=True)
            for network in self._engine.networks(filters=self._labelled):
                self._engine.remove_network(network["Id"])
        except (DockerException, OSError) as error:
            log.warning("could not remove all that is labelled %s=%s: %s", LABEL, self.name, error)


def _hand_over(folder: Path, user: int, group: int) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if os.getuid() == 0:
            for path in (folder, *folder.iterdir()):
                os.chown(path, user, group, follow_symlinks=False)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
