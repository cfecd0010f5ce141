"""Files that people really bring, through the flags of `check`: each gives its right result."""

import re
import shlex

import openpyxl
import pytest
from support import DATA, ROOT, cli, problem_of

from meshbandit._base import InputError


def outcome(arguments):
    """What was read, in a few words, and then the warnings. Or else the refusal."""
    words = shlex.split(arguments)
    settings = dict(
        zip((word[2:].replace("-", "_") for word in words[::2]), words[1::2], strict=True)
    )
    settings[words[0][2:]] = DATA / "inputs" / words[1]
    try:
        problem = problem_of(**settings)
    except InputError as error:
        return None, str(error)
    graph, means = problem.graph, problem.scale.from_unit(problem.global_means)
    read = f"{len(graph.sites)} sites, {problem.arms[means.argmax()]} at {means.max():.5g}"
    if "topology" in settings:
        read = f"{len(graph.sites)} nodes, {len(graph.edges)} {'directed ' * graph.directed}edges"
    return read, "\n".join(problem.caveats)


ENDINGS = (".json", ".jsonl", ".parquet", ".feather", ".xlsx", ".csv.gz", ".csv.bz2", "-spaces.txt")
RIGHT = {
    "--means means-mean-then-sd.csv --ignore Mean,SD": "4 sites, a at 0.615",
    "--means means-total-first.csv --ignore Total": "3 sites, red at 0.49",
    "--means means-count-column.csv --range 0:100 --ignore visitors": "3 sites, green at 13.167",
    "--rewards rewards-counts.csv --columns site,arm,conversions,visitors": (
        "2 sites, green at 0.19547"
    ),
    "--counts rewards-counts.csv --ignore day": "2 sites, green at 0.2",
    **{f"--rewards rewards{ending}": "2 sites, b at 0.75" for ending in ENDINGS},
    "--rewards rewards-wide.csv --ignore rep": "2 sites, b at 0.75",
    "--rewards rewards-thousands.csv --range 0:20000 --decimal .": "2 sites, a at 6687.5",
    "--topology edges-tuple-nodes.edgelist": "6 nodes, 7 edges",
    "--topology edges-adjacency-list.txt --graph-format adjacency": "4 nodes, 5 edges",
    "--topology matrix-weighted.csv --graph-format matrix": "4 nodes, 4 edges",
    "--topology edges-gephi-directed.csv": "4 nodes, 4 directed edges",
    "--topology edges-id-first.csv": "4 nodes, 5 edges",
    "--topology edges-hash-names.edgelist": "3 nodes, 2 edges",
    "--topology edges-comma-in-names.txt": "4 nodes, 4 edges",
    "--topology edges-origin-header.csv": "3 nodes, 3 edges",
    "--topology igraph-inf.gml": "4 nodes, 4 edges",
    "--topology links-only.json": "3 nodes, 2 edges",
    "--topology ring.dot": "3 nodes, 3 edges",
}
SAID = {
    "--means means-mean-then-sd.csv": "line 6.*--ignore Mean,SD",
    "--means means-total-first.csv": "line 2.*--ignore Total",
    "--means means-count-column.csv --range 0:100": "column 2.*--ignore visitors",
    "--means means-no-site-column.csv --range 0:100": "line 1.*looks like data.*--columns",
    "--rewards rewards-counts.csv --columns site,arm,conversions": "line 1.*--counts",
    "--rewards rewards-na.csv": r"line \d.*--missing skip",
    "--rewards rewards-gap.csv": r"line \d.*--missing skip",
    "--rewards rewards-thousands.csv --range 0:20000": r"line \d.*--decimal",
    "--topology edges-adjacency-list.txt": r"line \d.*--graph-format adjacency",
    "--topology matrix-weighted.csv": "line 1.*--graph-format matrix",
    "--topology edges-count-line.txt": "line 1.*numbers of nodes and edges",
    "--topology edges-spaces-in-names.txt": r"line \d.*names hold spaces",
    "--topology edges-case-twin.csv": r"'QUITO' \(line \d\) and 'quito'",
    "--topology nodes-node_id.json": 'the nodes have no "id"',
}


@pytest.mark.parametrize("arguments", RIGHT)
def test_it_is_read_rightly_and_with_no_warning(arguments):
    assert outcome(arguments) == (RIGHT[arguments], "")


@pytest.mark.parametrize("arguments", SAID)
def test_a_doubt_names_the_place_and_what_helps(arguments):
    assert re.search(SAID[arguments], outcome(arguments)[1])


@pytest.mark.parametrize("name", ["rewards-na.csv", "rewards-gap.csv"])
def test_what_is_skipped_is_said(name):
    read, said = outcome(f"--rewards {name} --missing skip")
    assert read == "2 sites, b at 0.75" and "left out" in said


def test_the_guide_takes_a_workbook_to_its_answer_in_one_command(tmp_path):
    guide = (ROOT / "docs/guide.md").read_text()
    table, command, answer = re.findall(r"```\w+\n(.*?)```", guide, re.DOTALL)[:3]
    workbook = openpyxl.Workbook()
    for line in table.split():
        workbook.active.append([int(cell) if cell.isdigit() else cell for cell in line.split(",")])
    workbook.save(tmp_path / "shops.xlsx")
    done = cli(*command.replace(".csv", ".xlsx").split()[1:], "--no-report", cwd=tmp_path)
    assert " ".join(answer.split()) in " ".join(done.stdout.split())
    assert "as an Excel workbook" in done.stderr and "warning" not in done.stderr
