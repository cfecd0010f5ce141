"""deploy/kubernetes/live, used as docs/kubernetes.md says."""

import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from system.containers import WAIT_SECONDS, wait_for

import meshbandit

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(2 * WAIT_SECONDS)]
AGENTS, VERSION = "statefulset/meshbandit-agent", meshbandit.__version__
PODS = [f"meshbandit-agent-{number}" for number in range(3)]
APPLICATION = ["python", "-c", Path(__file__).with_name("application.py").read_text()]


def apply(namespace):
    namespace.kubectl("apply", "--kustomize", namespace.manifests / "live")
    namespace.kubectl("rollout", "status", AGENTS)


def upgrade(namespace):
    """Give the agents' image a new tag, and check that every pod was replaced."""
    before = {namespace.get("pod", pod)["metadata"]["uid"] for pod in PODS}
    old = f"newName: meshbandit-agent\n    newTag: {VERSION}"
    namespace.edit("live/kustomization.yaml", old, old.replace(VERSION, "next"))
    apply(namespace)
    assert before.isdisjoint(namespace.get("pod", pod)["metadata"]["uid"] for pod in PODS)


def operate(namespace, *command):
    words = "meshbandit", *command, "--join", "tcp://localhost", "--json"
    return json.loads(namespace.kubectl("exec", "meshbandit-coordinator-0", "--", *words))


def rewarded(summary):
    return sum(counts["rewarded"] for counts in summary["rewards"].values())


def evict(namespace, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    path = namespace.manifests / "eviction.json"
    path.write_text(json.dumps(eviction))
    url = f"/api/v1/namespaces/{namespace.name}/pods/{pod}/eviction"
    return namespace.attempt("create", "--raw", url, "--filename", path)


def start_application(namespace):
    secret = {"secretKeyRef": {"name": "meshbandit-http-token", "key": "http-token"}}
    container = {
        "name": "application",
        "image": f"meshbandit-agent:{VERSION}",
        "command": [*APPLICATION, *(f"http://{pod}.meshbandit-agent:8080" for pod in PODS)],
        "env": [{"name": "MESHBANDIT_HTTP_TOKEN", "valueFrom": secret}],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "application"}}
    text = json.dumps(
        {**pod, "spec": {"containers": [container], "automountServiceAccountToken": False}}
    )
    namespace.kubectl("create", "--filename=-", input=text)


def follow(namespace, pod):
    """Starts to follow an application. Its last counts come from the function that this gives."""
    namespace.wait_for_log(pod, "rewarded")
    command = namespace.cluster.command(namespace.name, "logs", "--follow", pod)
    with (log := namespace.manifests / f"{pod}.log").open("w") as file:
        process = subprocess.Popen(command, stdout=file)
    wait_for(log.read_text)

    def last_counts():
        assert process.wait(WAIT_SECONDS) == 0
        return json.loads(log.read_text().splitlines()[-1])

    return last_counts


def test_agents_lose_no_reward_to_evictions_an_upgrade_or_a_new_apply(namespace):
    early_answer = 'min-duration = 0\non-loss = "wait"'  # Eviction would wait a whole window.
    namespace.edit("live/scenario.toml", "live = true", f"live = true\n{early_answer}")
    apply(namespace)
    start_application(namespace)
    last_counts = follow(namespace, "application")

    assert evict(namespace, PODS[0]).returncode == 0
    assert "disruption budget" in evict(namespace, PODS[1]).stderr
    namespace.kubectl("delete", "pod", "meshbandit-coordinator-0")
    namespace.kubectl("rollout", "status", AGENTS)
    upgrade(namespace)
    wait_for(lambda: operate(namespace, "collect")["decided"])
    operate(namespace, "site", "add", "site-3")
    namespace.edit("live/kustomization.yaml", "count: 3", "count: 4")
    apply(namespace)
    assert "site-3" in operate(namespace, "collect")["epochs"][-1]["sites"]

    namespace.kubectl("delete", "pod", "application")
    counts = last_counts()
    assert counts["retried"] > 0, "no call met a pod that was away"
    namespace.kubectl("delete", "--kustomize", namespace.manifests / "live", "--cascade=foreground")
    apply(namespace)
    namespace.kubectl("rollout", "status", "statefulset/meshbandit-coordinator")
    summary = operate(namespace, "collect")
    assert (summary["best_arm"], rewarded(summary)) == ("variant", counts["rewarded"])

    namespace.kubectl("delete", "--kustomize", namespace.manifests / "live", "--cascade=foreground")
    namespace.kubectl("delete", "pvc", "--selector=app.kubernetes.io/name=meshbandit")
    wait_for(lambda: not namespace.get("all,persistentvolumeclaims,secrets")["items"])


def test_replicas_that_come_and_go_share_their_sites_agent(namespace):
    replicas = {}

    def pods():
        found = namespace.get("pods", "--selector=app.kubernetes.io/name=application-0")
        return {each["metadata"]["name"] for each in found["items"]}

    def scale(count):
        namespace.kubectl("scale", "deployment/application-0", f"--replicas={count}")
        wait_for(lambda: len(pods()) == count)
        replicas.update({pod: follow(namespace, pod) for pod in pods() - replicas.keys()})

    def served():
        return sum(each["served"] for each in operate(namespace, "collect")["rewards"].values())

    namespace.edit("live/scenario.toml", "live = true", 'live = true\nmetric = "orders[range=0:9]"')
    own = f"image: meshbandit-agent:{VERSION}\n          command: {json.dumps(APPLICATION)}"
    namespace.edit("live/application.yaml", "image: application", own)
    apply(namespace)
    namespace.kubectl("apply", "--filename", namespace.manifests / "live/application.yaml")
    scale(2)
    scale(4)
    namespace.kubectl("delete", "pod", PODS[0])
    namespace.kubectl("rollout", "status", AGENTS)
    before = served()
    wait_for(lambda: served() > before)
    scale(1)
    scale(2)
    scale(0)

    seen = [last_counts() for last_counts in replicas.values()]
    longest = max((each["arms"] for each in seen), key=len)
    assert len(seen) == 5 and {*longest} == {"control", "variant"}
    assert all(each["arms"] == longest[: each["rewarded"]] != [] for each in seen)
    assert sum(each["retried"] > 0 for each in seen) >= 4, "no call met the agent away"
    summary = operate(namespace, "collect")
    assert {arm: each["served"] for arm, each in summary["rewards"].items()} == Counter(longest)
    assert summary["events"]["orders"]["counted"] == sum(each["rewarded"] for each in seen)
    assert summary["epochs"][-1]["sites"] == ["site-0", "site-1", "site-2"]
