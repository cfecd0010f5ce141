"""deploy/kubernetes, used as docs/kubernetes.md says."""

import json

import pytest
from support import summary_of
from system.containers import WAIT_SECONDS, same_learning, wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(2 * WAIT_SECONDS)]
JOB, RESULTS_CLAIM = "job/meshbandit-coordinator", "runs-meshbandit-results-0"


def apply(namespace, scenario=None):
    if scenario is not None:
        (namespace.manifests / "scenario.toml").write_text(scenario)
    namespace.kubectl("apply", "--kustomize", namespace.manifests)


def delete(namespace):
    namespace.kubectl("delete", "--kustomize", namespace.manifests, "--cascade=foreground")


def ending(namespace):
    def condition():
        conditions = namespace.get(JOB)["status"].get("conditions", [])
        return {each["type"] for each in conditions} & {"Complete", "Failed"}

    return wait_for(condition).pop()


def results(namespace, folder):
    namespace.kubectl("rollout", "status", "statefulset/meshbandit-results")
    namespace.kubectl("cp", "meshbandit-results-0:runs", folder)
    return [json.loads(path.read_text()) for path in sorted(folder.glob("*/summary.json"))]


def test_the_manifests_as_they_are_give_the_local_result(namespace, tmp_path):
    apply(namespace)
    assert ending(namespace) == "Complete"
    (summary,) = results(namespace, tmp_path / "copied")
    same_learning(summary, summary_of("run", cwd=tmp_path))
    assert f"The best arm is {summary['best_arm']}" in namespace.kubectl("logs", JOB)


def test_an_aborted_run_blocks_no_other_and_deleted_pods_resume(namespace, tmp_path):
    namespace.edit("kustomization.yaml", "count: 8", "count: 3")
    apply(namespace, "agents = 3\ngap = 0\nhorizon = 1_000_000_000")
    namespace.wait_for_log(JOB, "3 of 3 joined; learning")
    delete(namespace)
    wait_for(lambda: namespace.names("persistentvolumeclaims") == {RESULTS_CLAIM})

    apply(namespace, "agents = 3\ngap = 0\nhorizon = 40_000\ndurable = true")
    namespace.wait_for_log(JOB, "3 of 3 joined; learning")
    namespace.kubectl("delete", "pod", "meshbandit-agent-1", "--grace-period=1")
    namespace.kubectl("delete", "pod", "--selector=app.kubernetes.io/component=coordinator")
    assert ending(namespace) == "Complete"
    assert "resuming run" in namespace.kubectl("logs", JOB)
    aborted, resumed = results(namespace, tmp_path / "copied")
    assert aborted["status"] == "interrupted"
    assert resumed["communication"]["resends"] > 0, "the run was over before a pod was deleted"
    words = "run", "--agents", 3, "--gap", 0, "--horizon", 40_000
    same_learning(resumed, summary_of(*words, cwd=tmp_path))

    delete(namespace)
    apply(namespace, "agents = 3\nhorizon = -1")
    assert ending(namespace) == "Failed"
    assert namespace.get(JOB)["status"]["failed"] == 1  # Bad input is not tried again.
    assert results(namespace, tmp_path / "again") == [aborted, resumed]

    delete(namespace)
    namespace.kubectl("delete", "persistentvolumeclaim", RESULTS_CLAIM)
    wait_for(lambda: not namespace.get("all,persistentvolumeclaims,secrets")["items"])
