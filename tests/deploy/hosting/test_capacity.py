"""The warning that containers would overflow the kernel's neighbour table."""

import pytest
from support import cli, problem_of

from meshbandit_deploy._hosting import warn_of_neighbour_table


@pytest.mark.parametrize(
    ("topology", "agents", "limit", "warning"),
    [
        ("complete", 31, None, ""),  # 31 × 30 + 2 × 31 = 992.
        ("complete", 32, None, "need 1,056 entries in the kernel's neighbour table, which holds"),
        ("complete", 32, 1_056, ""),
        ("ring:4", 8, 47, "need 48 entries in the kernel's neighbour table, which holds 47 here"),
        ("directed-ring", 8, 31, "8 links need 32 entries"),
    ],
)
def test_a_graph_is_held_against_the_limit(tmp_path, caplog, topology, agents, limit, warning):
    if limit is not None:
        (tmp_path / "limit").write_text(f"{limit}\n")
    warn_of_neighbour_table(problem_of(agents=agents, topology=topology).graph, tmp_path / "limit")
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


def test_run_docker_warns_before_it_starts_anything(tmp_path):
    words = "run", "--docker", "--agents", 1_000, "--topology", "complete", "--policy", "tally"
    done = cli(*words, cwd=tmp_path, DOCKER_HOST=f"unix://{tmp_path}/absent")
    assert "gc_thresh3=2002000" in done.stderr
