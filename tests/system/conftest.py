import os

import pytest
from system.base_image import base_image
from system.containers import Project, copy_checkout, docker, require, require_root_and, succeeds


@pytest.fixture(scope="session")
def base():
    """The image to build on: the user's choice, or else a stand-in that needs no registry."""
    require(succeeds("docker", "info"), "a Docker engine")
    if chosen := os.environ.get("MESHBANDIT_BASE_IMAGE"):
        return chosen
    require_root_and("debootstrap")
    return base_image()


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    copy_checkout(folder)
    return folder


def build(base, checkout, *options):
    file, argument = checkout / "deploy" / "Dockerfile", f"--build-arg=BASE_IMAGE={base}"
    return docker("build", "--quiet", argument, "--file", file, *options, checkout)


@pytest.fixture(scope="session")
def image(base, checkout):
    """The id of the product's image. Building it also fills the cache that Compose uses."""
    return build(base, checkout)


@pytest.fixture(scope="session")
def agent_image(base, checkout):
    """The id of the image that holds only the agent."""
    return build(base, checkout, "--target=agent")


@pytest.fixture
def project(base, checkout, tmp_path):
    require(succeeds("docker", "compose", "version"), "the docker compose plugin")
    project = Project(checkout, tmp_path, base)
    yield project
    project.remove()


@pytest.fixture
def shop(project, image, agent_image):
    """A project for examples/shop/compose.yaml, on any free ports of the host."""
    project.variables |= {f"{name}_PORT": "" for name in ("SHOP", "BERLIN", "LIMA", "OSAKA")}
    project.variables["COMPOSE_FILE"] = "examples/shop/compose.yaml"
    project.variables["COMPOSE_PROJECT_NAME"] = project.folder.name
    project.compose("build", "--quiet")
    return project
