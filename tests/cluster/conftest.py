import pytest
from cluster.cluster import PROGRAMS, Namespace, running_cluster
from system.conftest import agent_image, base, checkout, image  # noqa: F401  (fixtures)
from system.containers import output_of, require, require_root_and

import meshbandit


def derived(parent, entry_point):
    recipe = f"FROM {parent}\nUSER 10001\nENTRYPOINT {entry_point}\n"
    return output_of("docker", "build", "--quiet", "-", input=recipe)


@pytest.fixture(scope="session")
def cluster(request, tmp_path_factory):
    require_root_and("containerd", "ctr", "ip", "nft", "nsenter", "openssl", "runc", "unshare")
    require(PROGRAMS.is_dir(), "the programs that `make test-cluster` installs")
    whole, agent = request.getfixturevalue("image"), request.getfixturevalue("agent_image")
    idle = derived(agent, '["sh", "-c", "trap exit TERM; sleep infinity & wait"]')
    images = {
        f"meshbandit:{meshbandit.__version__}": whole,
        f"meshbandit-agent:{meshbandit.__version__}": agent,
        "meshbandit-agent:next": agent,
        "pause:1": idle,
    }
    with running_cluster(tmp_path_factory.mktemp("node")) as cluster:
        cluster.load(images)
        yield cluster


@pytest.fixture
def namespace(cluster, tmp_path):
    namespace = Namespace(cluster, tmp_path)
    yield namespace
    namespace.describe()
    namespace.kubectl("delete", "namespace", namespace.name, "--wait=false")
