"""Builds the kustomizations, and runs one's containers in Docker. tests/cluster applies them."""

import base64
import json
import secrets
import shutil
from contextlib import ExitStack

import pytest
import yaml
from kubernetes_validate import validate
from support import summary_of
from system.containers import SYSTEM, copy_manifests, docker, output_of, require, same_learning

pytestmark = SYSTEM


def built(tmp_path, name="."):
    require(shutil.which("kustomize"), "kustomize; .ci/install-system installs it")
    text = output_of("kustomize", "build", copy_manifests(tmp_path) / name)
    return list(yaml.safe_load_all(text))


def only(objects, kind, name="meshbandit"):
    (found,) = (
        each
        for each in objects
        if each["kind"] == kind and each["metadata"]["name"].startswith(name)
    )
    return found


@pytest.mark.parametrize("name", [".", "live"])
def test_all_that_it_builds_fits_the_strict_schemas(tmp_path, name):
    objects = built(tmp_path, name)
    assert {"Secret", "ConfigMap", "StatefulSet"} <= {each["kind"] for each in objects}
    for version in ("1.31", "1.37"):
        assert {validate(each, version, strict=True) for each in objects} == {version}


def docker_words(objects, pod, image, folder):
    """A pod's one container as words for docker run, with its volumes as folders."""
    (container,) = pod["spec"]["containers"]
    volumes = {each["name"]: each for each in pod["spec"]["volumes"]}
    words = ["--read-only", "--cap-drop=ALL"]
    for mount in container["volumeMounts"]:
        source, volume = folder / mount["name"], volumes.get(mount["name"], {})
        source.mkdir(parents=True)
        source.chmod(0o777)
        if "secret" in volume:
            secret = only(objects, "Secret")
            assert volume["secret"]["secretName"] == secret["metadata"]["name"]
            for name, content in secret["data"].items():
                (source / name).write_bytes(base64.b64decode(content))
        if "configMap" in volume:
            settings = only(objects, "ConfigMap")
            assert volume["configMap"]["name"] == settings["metadata"]["name"]
            for name, content in settings["data"].items():
                (source / name).write_text(content)
        words.append(
            f"--volume={source}:{mount['mountPath']}" + (":ro" if "readOnly" in mount else "")
        )
    return [*words, image, *container["args"]]


def test_its_containers_complete_a_run(image, tmp_path):
    objects = built(tmp_path)
    job = only(objects, "Job")["spec"]
    agents = only(objects, "StatefulSet", "meshbandit-agent")["spec"]
    (service,) = (
        each["metadata"]["name"]
        for each in objects
        if each["kind"] == "Service"
        and each["spec"]["selector"] == job["template"]["metadata"]["labels"]
    )
    with ExitStack() as stack:
        network = docker("network", "create", "--internal", f"meshbandit-{secrets.token_hex(4)}")
        stack.callback(docker, "network", "rm", network)

        def run(pod, name, *options):
            words = docker_words(objects, pod, image, tmp_path / name)
            container = docker("run", "--detach", f"--network={network}", *options, *words)
            stack.callback(docker, "rm", "--force", container)
            return container

        containers = [run(agents["template"], f"agent-{n}") for n in range(agents["replicas"])]
        containers.append(run(job["template"], "coordinator", f"--network-alias={service}"))
        assert docker("wait", containers[-1]) == "0"
        assert set(docker("wait", *containers).split()) == {"0"}
    (path,) = tmp_path.glob("coordinator/results/*/summary.json")
    same_learning(json.loads(path.read_text()), summary_of("run", cwd=tmp_path))
