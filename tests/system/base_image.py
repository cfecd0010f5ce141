"""A stand-in for the official Python image, for machines that cannot pull one.

It is Debian with Python and a folder of wheels, which pip is told to use in place of an index.
The tag follows from the recipe and the pinned versions, so it is made once per machine.
Run this file to make it and print its name.
"""

import hashlib
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SUITE, PYTHON_VERSION = "bookworm", "3.11"
PIP_SETTINGS = "[global]\nno-index = true\nfind-links = /wheels\nbreak-system-packages = true\n"


def base_image():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    requirements = project["project"]["dependencies"] + project["build-system"]["requires"]
    constraints = ROOT / "constraints.txt"
    name = _name("base", _debian(), *requirements, constraints.read_text())
    if not _exists(name):
        with tempfile.TemporaryDirectory() as folder:
            _run(
                *(sys.executable, "-m", "pip", "download", "--only-binary=:all:"),
                *("--python-version", PYTHON_VERSION, "--constraint", constraints),
                *("--dest", Path(folder, "wheels"), *requirements),
            )
            Path(folder, "Dockerfile").write_text(f"FROM {_debian()}\nCOPY wheels /wheels\n")
            _run("docker", "build", "--tag", name, folder)
    return name


def _debian():
    name = _name("debian", SUITE, PIP_SETTINGS)
    if not _exists(name):
        with tempfile.TemporaryDirectory() as folder:
            root, archive = Path(folder, "root"), Path(folder, "root.tar")
            _run("debootstrap", "--variant=minbase", "--include=python3-pip", SUITE, root)
            (root / "etc/pip.conf").write_text(PIP_SETTINGS)
            (root / "usr/local/bin/python").symlink_to("/usr/bin/python3")
            unused = "./var/cache/apt", "./var/lib/apt", "./usr/share/doc", "./usr/share/locale"
            _run("tar", "-cf", archive, "-C", root, *(f"--exclude={each}" for each in unused), ".")
            _run("docker", "import", "--change", "ENV LANG=C.UTF-8", archive, name)
    return name


def _name(kind, *recipe):
    return f"meshbandit-test-{kind}:{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"


def _exists(name):
    return subprocess.run(["docker", "image", "inspect", name], capture_output=True).returncode == 0


def _run(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    assert done.returncode == 0, f"{words[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"


if __name__ == "__main__":
    print(base_image())
