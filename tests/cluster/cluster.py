"""A real Kubernetes cluster in namespaces of its own, and a user's copy of the manifests."""

import json
import secrets
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from system.containers import copy_manifests, docker, output_of, wait_for

PROGRAMS = Path(sys.prefix, "kubernetes")  # `make test-cluster` installs them.
CONTAINER_CGROUPS = "**/k8s.io/*/"
VOLUMES = 48


class Cluster:
    def __init__(self, folder, first_process):
        self.folder = folder
        self._enter = "nsenter", "--all", "--target", first_process

    def command(self, namespace, *words):
        kubectl = PROGRAMS / "bin/kubectl", f"--kubeconfig={self.folder}/kubeconfig"
        options = f"--cache-dir={self.folder}/cache", f"--namespace={namespace}"
        return [str(word) for word in (*self._enter, *kubectl, *options, *words)]

    def load(self, images):
        """Give the node some of Docker's images under these names, as a registry would."""
        archive, prefix = self.folder / "images.tar", f"meshbandit-test-{secrets.token_hex(4)}/"
        ctr = *self._enter, "ctr", "--namespace=k8s.io", "images"
        for name, image in images.items():  # The prefix keeps the user's own tags as they are.
            docker("tag", image, prefix + name)
        docker("save", "--output", archive, *(prefix + name for name in images))
        docker("image", "rm", "--no-prune", *(prefix + name for name in images))
        output_of(*ctr, "import", archive)
        archive.unlink()
        for name in images:
            output_of(*ctr, "tag", f"docker.io/{prefix}{name}", f"docker.io/library/{name}")

    def add_storage(self):
        """Empty folders as volumes of the default class. Each is used once."""
        default = {"storageclass.kubernetes.io/is-default-class": "true"}
        objects = [
            {
                "apiVersion": "storage.k8s.io/v1",
                "kind": "StorageClass",
                "metadata": {"name": "local", "annotations": default},
                "provisioner": "kubernetes.io/no-provisioner",
                "volumeBindingMode": "WaitForFirstConsumer",
            }
        ]
        on_node = {"key": "kubernetes.io/hostname", "operator": "Exists"}
        for number in range(VOLUMES):
            (path := self.folder / f"volumes/{number}").mkdir(parents=True)
            spec = {
                "storageClassName": "local",
                "capacity": {"storage": "5Gi"},
                "accessModes": ["ReadWriteOnce"],
                "local": {"path": str(path)},
                "nodeAffinity": {
                    "required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}
                },
            }
            kind = {"apiVersion": "v1", "kind": "PersistentVolume"}
            objects.append({**kind, "metadata": {"name": f"volume-{number}"}, "spec": spec})
        text = "\n".join(map(json.dumps, objects))
        output_of(*self.command("default", "create", "--filename=-"), input=text)


@contextmanager
def running_cluster(folder):
    """Its pods' sandboxes use the image pause:1, which must be loaded."""
    cgroups = set(Path("/sys/fs/cgroup").glob(CONTAINER_CGROUPS))
    namespaces = "--net", "--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"
    script = Path(__file__).with_name("node.sh"), folder, PROGRAMS, "pause:1"
    unshare = subprocess.Popen(["unshare", *namespaces, "bash", *script])
    try:
        (first,) = wait_for(psutil.Process(unshare.pid).children)
        wait_for(lambda: (folder / "coredns.log").exists() or unshare.poll() is not None)
        cluster = Cluster(folder, first.pid)
        wait_for(lambda: " Ready " in output_of(*cluster.command("default", "get", "nodes")))
        cluster.add_storage()
        yield cluster
    finally:
        for first in psutil.Process(unshare.pid).children():
            first.kill()  # The kernel then kills all that is in its namespace.
        unshare.wait()
        left = set(Path("/sys/fs/cgroup").glob(CONTAINER_CGROUPS)) - cgroups
        for path in (*left, *{each.parent for each in left}):
            with suppress(OSError):
                path.rmdir()
        shutil.rmtree(folder / "containerd", ignore_errors=True)


class Namespace:
    """Where one test works, with its own copy of deploy/kubernetes and new tokens."""

    def __init__(self, cluster, folder):
        self.cluster, self.name = cluster, f"test-{secrets.token_hex(4)}"
        self.manifests = copy_manifests(folder)
        self.kubectl("create", "namespace", self.name)

    def attempt(self, *words):
        command = self.cluster.command(self.name, *words)
        return subprocess.run(command, capture_output=True, text=True)

    def kubectl(self, *words, **options):
        return output_of(*self.cluster.command(self.name, *words), **options)

    def get(self, *words):
        return json.loads(self.kubectl("get", *words, "--output=json"))

    def names(self, kind):
        return {each["metadata"]["name"] for each in self.get(kind)["items"]}

    def edit(self, name, old, new):
        path = self.manifests / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def wait_for_log(self, source, text):
        wait_for(lambda: text in self.attempt("logs", source).stdout)

    def describe(self):
        """What a failed test shows."""
        logs = "logs", "--selector=app.kubernetes.io/name", "--prefix", "--all-containers"
        for words in (("get", "pods,pvc,jobs,pdb"), ("events", "--types=Warning"), logs):
            print(self.attempt(*words).stdout)
