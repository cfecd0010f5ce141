"""Users' files: tables of every kind, graphs in every format, and scenarios.

An input is the number of a way to read it, in two bytes, and then the file. The outcome is an
InputError of bounded length, or else a sound problem, with no warning from a library.
"""

import gzip
import tempfile
import warnings
from pathlib import Path

import networkx
import numpy as np
from support import DATA

from fuzz.mutation import mutate_bytes
from fuzz.scenes import chosen, numbered
from meshbandit._base import InputError
from meshbandit._base.system import log
from meshbandit_coordinator._scenario import doubts_about_log, load_problem
from meshbandit_coordinator._settings import load_scenario

_WORDS = [
    word.encode("utf-8", "surrogateescape")
    for word in (
        *",;\t |\n\r\"'#%:=()[]{}<>/\\-.0\0\ufeff\udcffé",
        *("\r\n", "\n\n", '""', "1,234", "1.234", "1e308", "1e999", "-0", "5%", "9" * 400, "NA"),
        *("inf", "nan", "true", "null", "Total", "mean", "site", "arm", "weight", "visitors"),
        *("sep=;\n", "# directed\n", "source", "target", "id", "label", "directed 1", "->", "--"),
        *("node [", "edge [", "graph [", "subgraph {", "&#0;", "&#xd800;", "\\ud800", "[" * 900),
    )
]
_GRID = networkx.relabel_nodes(networkx.grid_2d_graph(2, 2), str)
_LONG_LOG = "site,arm,reward\n" + "n,a,0.5\nn,b,1\ns,a,0\ns,b,0.25\n" * 60  # Past the preview.
_VISITS = "who,day,arm,reward\n" + "".join(
    f"u{row % 30},{1 + row // 20},{'ab'[row % 2]},{'won' if row % 3 else 'lost'}\n"
    for row in range(60)
)
_SCENARIO = """agents = 4
topology = "regular:2"
policy = ["split[delta=0.1,goal=decide]"]
drift = "daily"
horizon = 1_000
"""
_LAUNCH = """live = true
sites = ["north", "south"]
arm_names = ["old", "new"]
control = "old"
metric = ["revenue[event=purchase,range=-5:1000,window=2h]", "fast[combine=max,threshold=0.5]"]
guardrail = ["errors[minimize,margin=2%,combine=any]"]
covariates = "spend"
segment = "device=phone,desktop"
exposure = "5%"
values = 'old={"size": 1},new={"size": 2}'
"""
_COUNTS = {"columns": "site,arm,conversions,visitors"}
_LENIENT = {"missing": "skip", "clip": True}
# The setting that takes the file, further settings, and the file's name, or its name and text.
_WAYS = [
    *(("rewards", {}, f"rewards.{ending}") for ending in ("json", "jsonl", "csv.gz", "csv.bz2")),
    *(("rewards", {}, f"rewards.{ending}") for ending in ("xlsx", "parquet", "feather")),
    ("rewards", {}, "rewards-spaces.txt"),
    ("rewards", {}, ("long.csv", _LONG_LOG)),
    ("rewards", _LENIENT, "rewards-na.csv"),
    ("rewards", {"threshold": 0.5}, "rewards-aa-test.csv"),
    ("rewards", {"ignore": "rep", **_LENIENT}, "rewards-wide.csv"),
    ("rewards", {"decimal": ".", "range": "0:20000"}, "rewards-thousands.csv"),
    ("counts", {"weights": "traffic", "missing": "skip", **_COUNTS}, "rewards-counts.csv"),
    *(("counts", {}, name) for name in ("ramp-up-daily.csv", "late-conversions.csv")),
    ("counts", {"cumulative": "day", "missing": "skip-sites"}, "running-totals.csv"),
    ("counts", {"ignore": "Total", "missing": "skip"}, "subtotal-rows.csv"),
    ("counts", {"where": "metric=purchase"}, "two-metrics.csv"),
    ("counts", {"keep": "metric"}, "two-metrics.csv"),
    ("rewards", {"unit": "who", "strata": "day", "success": "won", **_LENIENT}, ("u.csv", _VISITS)),
    ("rewards", {}, ("visits.csv", _VISITS.replace("won", "1").replace("lost", "0"))),
    ("rewards", {"range": "-25:60"}, "money-symbols.csv"),
    *(("means", {}, name) for name in ("percent-cells.xlsx", "hidden-column.xlsx")),
    ("means", {"keep": "Mean,SD"}, "means-mean-then-sd.csv"),
    ("means", {"ignore": "Total", **_LENIENT}, "means-total-first.csv"),
    ("means", {"range": "0:100", "ignore": "visitors"}, "means-count-column.csv"),
    ("means", {"range": "0:100"}, "means-no-site-column.csv"),
    ("means", {"encoding": "cp1252"}, ("means.csv", "A title\n;a;b\nn;0,5;25%\ns;1;0,1\n")),
    ("weights", {"means": DATA / "clicks.csv"}, ("weights.csv", None)),
    *(("topology", {}, path.name) for path in sorted(DATA.glob("inputs/edges-*"))),
    *(("topology", {}, name) for name in ("igraph-inf.gml", "links-only.json", "ring.dot")),
    *(("topology", {}, name) for name in ("nodes-node_id.json", "semicolons.dot")),
    ("topology", {}, ("grid.graphml", "\n".join(networkx.generate_graphml(_GRID)))),
    ("topology", {}, ("sub.dot", 'digraph { a [label="A"]; a -> {b c} [dir=both]; "c":n -> a }')),
    ("topology", {"graph_format": "adjacency"}, "edges-adjacency-list.txt"),
    ("topology", {"graph_format": "matrix"}, "matrix-weighted.csv"),
    ("topology", {"graph_format": "matrix"}, ("named.csv", ",a,b,c\na,0,1,1\nb,1,0,0\nc,1,0,0\n")),
    ("topology", {"graph_columns": "2,3"}, "edges-id-first.csv"),
    (None, {}, ("scenario.toml", _SCENARIO)),
    (None, {}, ("launch.toml", _LAUNCH)),
]
_MOST_SITES = 100  # A scenario may ask for thousands, which is slow and no fault.
_FOLDER = tempfile.TemporaryDirectory()


def seeds():
    sites = [line.partition(",")[0] for line in (DATA / "clicks.csv").read_text().splitlines()[1:]]
    weights = "site,weight\n" + "".join(f"{site},{len(site)}\n" for site in sites)

    def content(file):
        if isinstance(file, str):
            return (DATA / "inputs" / file).read_bytes()
        return (file[1] or weights).encode()

    return [numbered(number, content(file)) for number, (*_, file) in enumerate(_WAYS)]


def mutate(data, random):
    """Damage the file. Now and then, compress it or read it in another way instead."""
    if random.random() < 0.05:
        body = gzip.compress(data[2:], mtime=0) if random.random() < 0.1 else data[2:]
        return numbered(random.randrange(len(_WAYS)), body)
    return data[:2] + mutate_bytes(data[2:], random, _WORDS)


def run(data):
    (setting, settings, file), body = chosen(data, _WAYS)
    path = Path(_FOLDER.name, file if isinstance(file, str) else file[0])
    path.write_bytes(body)
    log.disabled = True
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            _load(path, setting, settings)
    except InputError as error:
        assert len(str(error).encode()) < 20_000, "the refusal floods the terminal"
        return "refused"
    finally:
        log.disabled = False
    return "accepted"


def _load(path, setting, settings):
    scenario = load_scenario(
        None if setting else path, {setting: path, **settings} if setting else {}
    )
    if scenario.mesh.agents > _MOST_SITES:
        return
    problem = load_problem(scenario)
    doubts_about_log(problem)
    for means in (problem.table.values, problem.global_means) if problem.table else ():
        assert np.all((means >= -1e-9) & (means <= 1 + 1e-9)), "a reward is outside the range"
    for name in (*problem.sites, *problem.arms, *map(str, problem.readings)):
        assert name.encode() and "\0" not in name and "\x1b" not in name, f"{name!r} is no name"
