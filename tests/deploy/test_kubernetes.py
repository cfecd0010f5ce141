"""The manifests as they are written. tests/system builds the kustomization and runs its pods."""

import copy

import pytest
import yaml
from kubernetes_validate import ValidationError, validate
from support import ROOT

from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._settings import load_scenario

FOLDER = ROOT / "deploy" / "kubernetes"
KUSTOMIZATION = yaml.safe_load((FOLDER / "kustomization.yaml").read_text())
OBJECTS = [
    each
    for name in KUSTOMIZATION["resources"]
    for each in yaml.safe_load_all((FOLDER / name).read_text())
]
WORKLOADS = {each["kind"]: each for each in OBJECTS if "template" in each["spec"]}


@pytest.mark.parametrize("version", ["1.31", "1.37"])
@pytest.mark.parametrize("manifest", OBJECTS, ids=lambda each: each["kind"])
def test_manifest_fits_the_strict_schema(manifest, version):
    assert validate(manifest, version, strict=True) == version


def test_the_schema_check_notices_a_misspelt_field():
    agents = copy.deepcopy(WORKLOADS["StatefulSet"])
    agents["spec"]["template"]["spec"]["containers"][0]["arguments"] = []
    with pytest.raises(ValidationError, match="arguments"):
        validate(agents, "1.37", strict=True)


def test_each_service_leads_to_a_port_of_one_workload():
    services = [each["spec"] for each in OBJECTS if each["kind"] == "Service"]
    assert len(services) == len(WORKLOADS) == 2
    for service in services:
        (pod,) = (
            each["spec"]["template"]
            for each in WORKLOADS.values()
            if service["selector"].items() <= each["spec"]["template"]["metadata"]["labels"].items()
        )
        port = service["ports"][0]["port"]
        assert f"--bind=tcp://0.0.0.0:{port}" in pod["spec"]["containers"][0]["args"]


def test_there_is_a_replica_for_each_site():
    (replicas,) = KUSTOMIZATION["replicas"]
    assert replicas["name"] == WORKLOADS["StatefulSet"]["metadata"]["name"]
    assert replicas["count"] == len(load_problem(load_scenario(FOLDER / "scenario.toml", {})).sites)
