"""Graph files as other programs write them: each is read rightly, or the doubt is said."""

import gzip

import networkx as nx
import pytest
from support import DATA

from meshbandit._base import InputError, limits
from meshbandit_coordinator._graphs import build_graph

MIXED_GML = """graph
[
  Creator "Gephi"
  directed 1
  node [ id "San Jose" label "San Jose" ]
  node [ id "3f-a" label "b" ]
  node [ id n2 label "c" ]
  edge [ id 0 source "San Jose" target "3f-a" value 1.0E-4 directed 1 ]
  edge [ source "3f-a" target n2 ]
  edge [ source n2 target "San Jose" directed 0 ]
]
"""
RING = {"ab", "bc", "cd", "ad"}


@pytest.fixture
def load(tmp_path):
    """Reads a sample by its name, or else a new file with this content."""

    def load(content, name="g.txt", sites=None, **options):
        path = tmp_path / name
        if isinstance(content, str) and "\n" not in content:
            path = DATA / "inputs" / content
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return build_graph(str(path), sites, default_count=8, seed=0, **options)

    return load


def said(load, *arguments, **options):
    """The refusal, or else the warnings."""
    try:
        return "\n".join(load(*arguments, **options)[1].warnings)
    except InputError as error:
        return str(error)


def links(graph):
    order = list if graph.directed else sorted
    return {"".join(order(graph.sites[end] for end in edge)) for edge in graph.edges}


def short(value):
    """A test's id, which must be the same in every process."""
    return ascii(sorted(value) if isinstance(value, set) else value)[:28]


@pytest.mark.parametrize(
    ("content", "name", "shape"),
    [
        ("edges-tuple-nodes.edgelist", "", (6, 7, 3, False)),
        ("edges-gephi-directed.csv", "", (4, 4, 3, True)),
        ("edges-comma-in-names.txt", "", (4, 4, 2, False)),
        ("edges-origin-header.csv", "", (3, 3, 1, False)),
        ("igraph-inf.gml", "", (4, 4, 2, False)),
        ("links-only.json", "", (3, 2, 2, False)),
        ('[{"source": "a", "target": "b"}]\n', "g.json", (2, 1, 1, False)),
        ("ring.dot", "", (3, 3, 1, False)),
        (MIXED_GML, "g.gml", (3, 4, 2, True)),
        ("\n".join(nx.generate_edgelist(nx.hypercube_graph(3), ",")), "g.csv", (8, 12, 3, False)),
        ("\n".join(nx.generate_adjlist(nx.grid_2d_graph(2, 3))), "g.adjlist", (6, 7, 3, False)),
        ("('a', 0) hub\nhub ('b', 1)\n", "g.txt", (3, 2, 2, False)),
        (
            "Source;Target;Type\na;b;Directed\nb;c;Undirected\nc;a;Directed\n",
            "g.csv",
            (3, 4, 2, True),
        ),
        ("id,from_node,to_node,type\n1,a,b,fibre\n2,b,c,directed\n", "g.csv", (3, 2, 2, False)),
        ('"a" "b,x"\n"c" "b,x"\n', "g.txt", (3, 2, 2, False)),
        ("a b 0,5\nb c 1,5\nc a 2,5\n", "g.txt", (3, 3, 1, False)),
        ('"Lyon, FR",Graz\nGraz,"Porto, PT"\n', "g.csv", (3, 2, 2, False)),
        ("New York,Boston\nNew York,San Jose\n", "g.csv", (3, 2, 2, False)),
        ("1 2 1\n2 3 1\n3 4 2\n4 1 7\n", "g.txt", (4, 4, 2, False)),
        ("a b fibre\nb c radio\n", "g.txt", (3, 2, 2, False)),
        ("Zu\u0308rich a\nb Z\u00fcrich\n", "g.txt", (3, 2, 2, False)),
        (gzip.compress(b"graph { a -- b }", mtime=0), "g.gv.gz", (2, 1, 1, False)),
    ],
    ids=short,
)
def test_it_is_read_rightly_and_with_no_warning(load, content, name, shape):
    graph, reading = load(content, name)
    assert (len(graph.sites), len(graph.edges), graph.diameter, graph.directed) == shape
    assert reading.warnings == []


@pytest.mark.parametrize(
    ("content", "options", "right"),
    [
        ("edges-adjacency-list.txt", {"format": "adjacency"}, RING | {"ac"}),
        ("1 2 4\n2 1 3\n3 2 4\n4 3 1\n", {"format": "adjacency"}, {"12", "23", "34", "14"}),
        ("a: b d\nb: c\nc: d\nd:\n", {"format": "adjacency"}, RING),
        ("a,b,d\nb,c\nc,d\n", {"format": "adjacency"}, RING),
        ("matrix-weighted.csv", {"format": "matrix"}, {"01", "12", "23", "03"}),
        ("0 1 0\n1 0 1\n0 1 0\n", {"format": "matrix"}, {"01", "12"}),
        ("０ 1 0\n1 0 1\n0 1 0\n", {"format": "matrix"}, {"01", "12"}),
        ("0 .5 0\n0 0 2\n3 0 0\n", {"format": "matrix"}, {"01", "12", "20"}),
        (";a;b;c\na;0;2;0\nb;2;0;1,5\nc;0;1,5;0\n", {"format": "matrix"}, {"ab", "bc"}),
        ("node,a,b,c\na,,2,\nb,2,,1\nc,,1,\n", {"format": "matrix"}, {"ab", "bc"}),
        ("a b c\na 0 2 0\nb 0 0 1\nc 0 0 0\n", {"format": "matrix"}, {"ab", "bc"}),
        ("a,b,c\n0,2,0\n2,0,1\n0,1,0\n", {"format": "matrix"}, {"ab", "bc"}),
        (",0,1,2\n0,0,2,0\n1,2,0,1\n2,0,1,0\n", {"format": "matrix"}, {"01", "12"}),
        ("edges-id-first.csv", {"columns": ["a_end", "Z_END"]}, {"23", "34", "14", "12", "13"}),
        (
            "1 2 3\n2 3 4\n3 4 1\n4 1 2\n5 1 3\n",
            {"columns": ["2", "3"]},
            {"23", "34", "14", "12", "13"},
        ),
        ("e1,a,b\ne2,b,c\ne3,c,d\ne4,d,a\n", {"columns": ["2", "3"]}, RING),
        ("nr,hier,dort\n1,2,3\n2,3,1\n", {"columns": ["hier", "dort"]}, {"23", "13"}),
        ("hier,dort\na,b\nb,c\nc,d\nd,a\n", {"columns": ["1", "2"]}, RING),
    ],
    ids=short,
)
def test_another_reading_is_pointed_out_with_the_flag_that_gives_it(load, content, options, right):
    graph, reading = load(content, **options)
    assert (links(graph), reading.warnings) == (right, [])
    flag = f"--graph-format {options['format']}" if "format" in options else "--graph-columns"
    assert flag in said(load, content) or links(load(content)[0]) == right


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("edges-count-line.txt", ["line 1", "numbers of nodes and edges", "#"]),
        ("3 3 2\n1 2\n2 3\n", ["line 1", "numbers of nodes and edges"]),
        ("edges-spaces-in-names.txt", ["line 1", "'San' to 'Jose'", "quotes"]),
        ("Oslo New York 5\nOslo Rome 3\n", ["line 1", "'Oslo' to 'New'", "quotes"]),
        ("edges-case-twin.csv", ["'QUITO' (line 5) and 'quito'"]),
        ("web #ops\n#ops db\n", ["line 1", "'#ops' starts as a comment"]),
        ("nodes-node_id.json", ['the nodes have no "id"', "'node_id'"]),
    ],
    ids=short,
)
def test_a_doubt_names_the_place_and_the_cause(load, content, words):
    message = said(load, content)
    assert [word for word in words if word not in message] == []


def test_naming_the_format_settles_a_doubt(load):
    assert said(load, "edges-count-line.txt", format="edges") == ""


def test_links_by_position_are_doubted_where_nodes_have_another_id(load):
    text = '{"nodes": [{"nodeId": 1}, {"nodeId": 0}], "links": [{"source": 0, "target": 1}]}\n'
    assert 'no "id"' in said(load, text, "g.json")


def test_comments_that_were_skipped_are_shown(load):
    graph, reading = load("edges-hash-names.edgelist")
    assert (graph.sites, reading.warnings) == (("web", "db", "mail"), [])
    assert "2 comments: line 1 '#ops #dev', line 2 '#ops web'" in str(reading)


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ('strict graph "g" { node [shape=box]; a -- b -- c:n; /* x -- y */ c -- "d" -- a }', RING),
        ("graph { rankdir=LR; subgraph cluster_0 { a -- {b d} } {b; d} -- c [weight=2] }", RING),
        ('graph { 1 [label="a"]; 2 [label=b]; 1 -- 2 }', {"ab"}),
        ("digraph { a -> b; c -> b [dir=back]; c -> a [dir=both] }", {"ab", "bc", "ca", "ac"}),
        ("digraph { edge [dir=none]; b -> a }", {"ab"}),
    ],
    ids=short,
)
def test_dot(load, text, right):
    assert links(load(text + "\n", "g.dot")[0]) == right


@pytest.mark.parametrize(
    ("text", "format", "cause"),
    [
        ("graph { a -- }\n", "dot", "is not valid DOT"),
        ("graph { a -- b } graph { b -- c }\n", "dot", "holds 2 graphs"),
        ("graph " + "{" * 30 + "a" + "}" * 30 + "\n", "dot", "nested"),
        ("graph { a -- b; c }\n", "dot", "2 parts"),
        (MIXED_GML.replace('"San Jose"', "San Jose"), "gml", "quotes around every value"),
        (MIXED_GML.replace("  directed 1\n", ""), "gml", "`directed 1` before the first node"),
        ("a,a\n0,1\n1,0\n", "matrix", "already a node"),
        ("0 1 1\n1 0 1\n", "matrix", "must be square"),
        (",a,b\nb,0,1\na,1,0\n", "matrix", "the same order"),
        (
            "source,target,type\na,b,Directed.\nb,c,Directed\nc,a,Directed\n",
            None,
            "line 2: the type",
        ),
        ("0 1\n1 x\n", "matrix", "line 2: 'x' is not a number"),
    ],
    ids=short,
)
def test_a_broken_file_is_refused_with_its_cause(load, capsys, text, format, cause):
    assert cause in said(load, text, format=format)
    assert capsys.readouterr().out == ""


def test_nodes_match_sites_however_an_accent_is_encoded(load):
    graph, reading = load("a Z\u00fcrich\n", sites=["Zu\u0308rich", "a"])
    assert (graph.sites, reading.warnings) == (("Zu\u0308rich", "a"), [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.graphml", '<node id="1"/>' * 3),
        ("g.gml", "node [ " * 3),
        ("g.json", '{"nodes": [{}, {}, {}]}'),
    ],
)
def test_too_many_nodes_are_refused_before_the_file_is_parsed(load, monkeypatch, name, text):
    monkeypatch.setattr(limits, "SIMULATED_AGENTS", 2)
    assert "more than 2 nodes, the limit" in said(load, text + "\n", name)
