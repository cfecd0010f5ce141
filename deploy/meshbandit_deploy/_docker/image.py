"""Builds the agents' image from the installed package, which need not come with its repository."""

import hashlib
import io
import os
import sys
import tarfile
from collections import deque
from collections.abc import Iterator
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from docker.errors import ImageNotFound

from meshbandit._base import InputError, RunError
from meshbandit._base.system import log
from meshbandit_deploy._process import IMAGE_USER

# Those of agent/pyproject.toml, which is not installed with the package.
AGENT_LIBRARIES = (
    "aiohttp",
    "arro3-compute",
    "arro3-core",
    "arro3-io",
    "cryptography",
    "msgpack",
    "msgspec",
    "numpy",
    "prometheus-client",
    "pyzmq",
    "typer",
)
_DOCKERFILE = """\
FROM {base}
COPY requirements.txt /install/
RUN python -m pip install --no-cache-dir --no-compile --requirement /install/requirements.txt
COPY source /source
ENV PYTHONPATH=/source HOME=/tmp OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1
# Importing leaves bytecode for just the modules that an agent uses.
RUN python -c "import meshbandit._api.command, meshbandit._api.process, numpy.random"
USER {user}:{user}
ENTRYPOINT ["python", "/source/meshbandit-agent"]
"""


def find_image(engine: Any, name: str | None) -> str:
    """The image that the user named, or else one with this very code, built if need be."""
    if name is not None:
        if not _exists(engine, name):
            raise InputError(f"--image {name}: the engine has no such image; pull or build it")
        return name
    files = dict(_files())
    name = f"meshbandit-agent:{hashlib.sha256(repr(files).encode()).hexdigest()[:12]}"
    if not _exists(engine, name):
        log.info("building the image %s, which later runs reuse", name)
        _build(engine, name, files)
    return name


def _exists(engine: Any, name: str) -> bool:
    try:
        engine.inspect_image(name)
    except ImageNotFound:
        return False
    return True


def _files() -> Iterator[tuple[str, bytes]]:
    official = f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"
    base = os.environ.get("MESHBANDIT_BASE_IMAGE") or official
    yield "Dockerfile", _DOCKERFILE.format(base=base, user=IMAGE_USER).encode()
    # This machine's versions, so that the agents compute what local ones would.
    pins = "".join(f"{name}=={metadata.version(name)}\n" for name in AGENT_LIBRARIES)
    yield "requirements.txt", pins.encode()
    yield "source/meshbandit-agent", b"from meshbandit._api.command import main\nmain()\n"
    folder = Path(str(resources.files("meshbandit")))
    for path in sorted(folder.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            yield f"source/meshbandit/{path.relative_to(folder)}", path.read_bytes()


def _build(engine: Any, name: str, files: dict[str, bytes]) -> None:
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w") as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    context.seek(0)
    output: deque[str] = deque(maxlen=5)
    for event in engine.build(
        fileobj=context, custom_context=True, tag=name, rm=True, forcerm=True, decode=True
    ):
        line = event.get("stream", "").strip()
        if line.startswith("Step "):
            log.info("%s", line)
            output.clear()
        elif line and not line.startswith("--->"):
            output.append(line)
        if "errorDetail" in event:
            cause = event["errorDetail"].get("message")
            raise RunError("\n".join([f"cannot build the image: {cause}", *output]))
