"""The manifests as they are written. tests/system builds them, and tests/cluster applies them."""

import pytest
import yaml
from kubernetes_validate import ValidationError, validate
from support import ROOT

import meshbandit
from meshbandit_coordinator._scenario import load_problem
from meshbandit_coordinator._settings import load_scenario

RUN = ROOT / "deploy" / "kubernetes"
LIVE = RUN / "live"


def kustomization(folder):
    return yaml.safe_load((folder / "kustomization.yaml").read_text())


def objects(folder):
    """By kind and name."""
    return {
        (each["kind"], each["metadata"]["name"]): each
        for name in kustomization(folder)["resources"]
        for each in yaml.safe_load_all((folder / name).read_text())
    }


each_folder = pytest.mark.parametrize("folder", [RUN, LIVE], ids=["run", "live"])


def test_the_schema_check_notices_a_misspelt_field():
    agents = objects(RUN)["StatefulSet", "meshbandit-agent"]
    agents["spec"]["template"]["spec"]["containers"][0]["arguments"] = []
    with pytest.raises(ValidationError, match="arguments"):
        validate(agents, "1.37", strict=True)


@each_folder
def test_each_manifest_fits_the_strict_schema_of_the_oldest_version(folder):
    assert {validate(each, "1.31", strict=True) for each in objects(folder).values()} == {"1.31"}


@each_folder
def test_each_service_leads_to_the_ports_of_one_workload(folder):
    specs = [(kind, each["spec"]) for (kind, _), each in objects(folder).items()]
    services = [spec for kind, spec in specs if kind == "Service"]
    assert len(services) == 2
    for service in services:
        (pod,) = (
            spec["template"]
            for _, spec in specs
            if "template" in spec
            and service["selector"].items() <= spec["template"]["metadata"]["labels"].items()
        )
        for port in service["ports"]:
            assert f"0.0.0.0:{port['port']}" in " ".join(pod["spec"]["containers"][0]["args"])


@each_folder
def test_there_is_a_replica_for_each_site_and_the_images_are_this_versions(folder):
    sites = load_problem(load_scenario(folder / "scenario.toml", {})).sites
    assert kustomization(folder)["replicas"] == [{"name": "meshbandit-agent", "count": len(sites)}]
    assert {each["newTag"] for each in kustomization(folder)["images"]} == {meshbandit.__version__}


def test_an_applications_replicas_reach_one_agent_with_its_token():
    service, deployment = yaml.safe_load_all((LIVE / "application.yaml").read_text())
    assert {validate(each, "1.31", strict=True) for each in (service, deployment)} == {"1.31"}
    agents = objects(LIVE)["StatefulSet", "meshbandit-agent"]
    (agent,) = agents["spec"]["template"]["spec"]["containers"]
    (application,) = deployment["spec"]["template"]["spec"]["containers"]
    url, token = application["env"]
    (port,) = (each["port"] for each in service["spec"]["ports"])

    assert url["value"] == f"http://{service['metadata']['name']}:{port}"
    assert f"--http=0.0.0.0:{port}" in agent["args"]
    first_pod = f"{agents['metadata']['name']}-0"
    assert service["spec"]["selector"] == {"statefulset.kubernetes.io/pod-name": first_pod}
    secret = token["valueFrom"]["secretKeyRef"]
    made = {each["name"]: each for each in kustomization(LIVE)["secretGenerator"]}[secret["name"]]
    assert made["files"] == [secret["key"]] and made["options"]["disableNameSuffixHash"]


def test_deleting_a_run_deletes_every_journal_and_no_result():
    run = objects(RUN)
    agents = run["StatefulSet", "meshbandit-agent"]["spec"]
    assert agents["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
    pod = run["Job", "meshbandit-coordinator"]["spec"]["template"]["spec"]
    claims = {each["name"]: each.get("persistentVolumeClaim") for each in pod["volumes"]}
    mounts = {each["mountPath"]: each["name"] for each in pod["containers"][0]["volumeMounts"]}
    assert ("PersistentVolumeClaim", claims[mounts["/work"]]["claimName"]) in run
    assert ("PersistentVolumeClaim", claims[mounts["/work/runs"]]["claimName"]) not in run
