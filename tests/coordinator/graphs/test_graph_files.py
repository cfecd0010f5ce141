import json

import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meshbandit._base import InputError, limits
from meshbandit_coordinator._graphs import build_graph

WRITERS = {
    "g.edgelist": lambda graph: "\n".join(
        ["# directed" * graph.is_directed(), *nx.generate_edgelist(graph)]
    ),
    "g.graphml": lambda graph: "\n".join(nx.generate_graphml(graph)),
    "g.gml": lambda graph: "\n".join(nx.generate_gml(graph)),
    "edges.json": lambda graph: json.dumps(nx.node_link_data(graph, edges="edges")),
    "links.json": lambda graph: json.dumps(nx.node_link_data(graph, edges="links")),
}
LABELLED = """graph [ node [ id 0 label "x" ] node [ id 1 label "y" ] node [ id 2 label "z" ]
edge [ source 0 target 1 ] edge [ source 1 target 2 ] ]"""
GRAPHML = '<graphml><graph><node id="a"/><node id="b"/>{}</graph></graphml>'


def load(path, sites=None, **options):
    graph, reading = build_graph(str(path), sites, default_count=8, seed=0, **options)
    return graph, reading.warnings


def links(graph):
    return {(graph.sites[a], graph.sites[b]) for a, b in graph.edges}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")

    def save(name, text, encoding="utf-8"):
        (folder / name).write_bytes(text.encode(encoding))
        return folder / name

    return save


@pytest.mark.parametrize("name", WRITERS)
@given(st.integers(2, 12), st.booleans(), st.integers(0, 1000))
def test_what_networkx_writes_is_read_back(saved, name, count, directed, seed):
    drawn = nx.gnp_random_graph(count, 0.3, seed, directed)
    nx.add_cycle(drawn, range(count), weight=0.5, kind="fibre, buried")
    sites = [str(node) for node in drawn]
    graph, warnings = load(saved(name, WRITERS[name](drawn)), sites)
    assert (graph.sites, graph.directed, warnings) == (tuple(sites), directed, [])
    assert set(map(tuple, graph.arcs.tolist())) == set(drawn.to_directed().edges)


@pytest.mark.parametrize(
    "text",
    [
        "x y\ny z",
        "\ufeff# a mesh\r\n\r\n  x   y # the first\r\n% more\r\ny\tz\r\n",
        "x\t\ty\ny\tz\n",
        "x y 0.5 up\ny z 0.7 down\n",
        "x,y\ny,z # the last\n",
        "Source,Target,km\nx,y,1\ny,z,2\n",
        "id;to;from;km\n1;y;x;0,5\n2;z;y;1,5\n",
        "Our mesh, 2024\n\nfrom,to\nx,y\n,\ny,z\n",
        "node1,node2\nx,y\ny,z\n",
        "sep=;\nu;v\nx;y\ny;z\n",
        "# a remark\n" * 500 + "x,y\ny,z\n",
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_edge_list_dialects(saved, text):
    graph, warnings = load(saved("g.txt", text))
    assert (links(graph), graph.directed, warnings) == ({("x", "y"), ("y", "z")}, False, [])


@pytest.mark.parametrize(
    ("text", "sites"),
    [
        ("source target\ntarget sink\n", ("source", "target", "sink")),
        ("node1,node2\nnode2,node3\n", ("node1", "node2", "node3")),
        ('007 7\n7 "New York"\n', ("007", "7", "New York")),
        ("New York\tBoston\t\tfibre\nBoston\tx\t\tfibre\n", ("New York", "Boston", "x")),
        ("New York\tStore #3\n", ("New York", "Store #3")),
    ],
)
def test_nodes_keep_their_names(saved, text, sites):
    assert load(saved("g.txt", text))[0].sites == sites


def test_a_header_in_words_of_its_own_is_reported(saved):
    graph, warnings = load(saved("g.csv", "hier,dort\nx,y\ny,z\n"), ["x", "y", "z"])
    assert links(graph) == {("x", "y"), ("y", "z")}
    assert "line 1 is read as a header" in warnings[0]


def test_loops_and_parallel_edges_are_dropped_with_a_warning(saved):
    path = saved("g.txt", "x y\ny x\nx y\ny y\n")
    graph, warnings = load(path)
    assert links(graph) == {("x", "y")}
    assert warnings == [f"{path}: dropped 2 parallel edges and 1 self-loop"]


def test_graphml_with_edges_of_both_kinds_is_refused_with_a_way_out(saved):
    edges = """<node id="c"/><edge source="a" target="b"/>
    <edge source="b" target="c" directed="true"/><edge source="c" target="a" directed="true"/>"""
    with pytest.raises(InputError, match=r"all directed or all undirected.*use an edge list"):
        load(saved("g.graphml", GRAPHML.format(edges)))


def test_json_nodes_without_ids_are_counted_from_zero(saved):
    document = {"nodes": [{"name": "x"}, {"name": "y"}], "links": [{"source": 0, "target": 1}]}
    assert links(load(saved("g.json", json.dumps(document)))[0]) == {("x", "y")}


@pytest.mark.parametrize("name", WRITERS)
def test_a_named_encoding_is_used(saved, name):
    text = WRITERS[name](nx.path_graph(["north", "Zurich"])).replace("Zurich", "Zürich")
    path = saved(name, text, "cp1252")
    assert load(path, encoding="cp1252")[0].sites == ("north", "Zürich")
    with pytest.raises(InputError, match="--encoding"):
        load(path)


def test_nodes_match_sites_by_id_then_label_then_order(saved):
    path = saved("g.gml", LABELLED)
    assert load(path)[0].sites == ("x", "y", "z")
    for sites in (["1", "2", "0"], ["y", "z", "x"], ["y", "2", "x"]):
        graph, warnings = load(path, sites)
        assert (graph.edges.tolist(), warnings) == ([[0, 1], [0, 2]], [])
    graph, warnings = load(path, ["p", "q", "r"])
    assert links(graph) == {("p", "q"), ("q", "r")}
    assert "matched by order" in warnings[0]
    graph, warnings = load(path, ["Y", "Z", "X"])
    assert links(graph) == {("Y", "Z"), ("Y", "X")} and "letter case" in warnings[0]


@pytest.mark.parametrize(
    ("sites", "misfits"),
    [
        (["x", "y", "w"], r"sites with no node: w; nodes with no site: 2 \('z'\)$"),
        (["x", "y", "z", "w"], "sites with no node: w$"),
        (["p", "q"], "3 nodes do not match the 2 sites"),
    ],
)
def test_misfits_are_listed(saved, sites, misfits):
    with pytest.raises(InputError, match=misfits):
        load(saved("g.gml", LABELLED), sites)


def test_repeated_labels_name_no_site(saved):
    path = saved("g.gml", LABELLED.replace('"z"', '"x"'))
    assert load(path)[0].sites == ("0", "1", "2")
    with pytest.raises(InputError, match="sites with several nodes: x"):
        load(path, ["x", "y"])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("g.txt", "a b\nc d\n", "2 parts: [a, b]; [c, d]"),
        ("g.csv", "node1,node2\nnode3,node4\n", "2 parts"),
        ("g.txt", "# directed\na b\nb a\nb c\n", "not strongly connected"),
        ("g.txt", "a b\nc\n", "line 2: an edge needs two nodes"),
        ("g.txt", "0 1 1\n1 0 1\n1 1 0\n", "adjacency matrix"),
        ("g.csv", "source,target\n", "empty"),
        ("g.gexf", "<gexf/>", "use an edge list"),
        ("g.graphml", "<graphml>", "line 1"),
        ("g.graphml", "<html/>", "must be GraphML"),
        ("g.graphml", GRAPHML.format('<node id="a"/>'), "node 3: there is already"),
        ("g.graphml", GRAPHML.format('<edge source="a" target="c"/>'), "'c' is not among"),
        ("g.graphml", GRAPHML.format("<hyperedge/>"), "hyperedge"),
        ("g.gml", LABELLED[:-1], "not valid GML"),
        ("g.gml", "graph [ node 3 ]", "not valid GML"),
        ("g.gml", "graph [ a " + "[ a " * 5000, "nested too deeply"),
        ("g.json", '{\n"nodes": [}', "line 2"),
        ("g.json", "[]", "is empty"),
        ("g.json", "7", "node-link JSON"),
        ("g.json", '{"nodes": [1], "edges": [], "links": []}', "either"),
        ("g.json", '{"nodes": [1], "edges": [], "directed": "no"}', "true or false"),
        ("g.json", '{"nodes": [{"id": null}], "edges": []}', "nodes[0]"),
        ("g.json", '{"nodes": [1], "edges": [{"source": 1}]}', "edges[0]"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_broken_file_is_refused_with_its_cause(saved, name, text, cause):
    path = saved(name, text)
    with pytest.raises(InputError) as caught:
        load(path)
    assert str(caught.value).startswith(str(path))
    assert cause in str(caught.value)


@pytest.mark.parametrize("limit", ["EDGES", "SIMULATED_AGENTS", "GRAPH_FILE_BYTES"])
def test_limits(saved, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="the limit"):
        load(saved("g.txt", "a b\nb c\nc d\n"))


@pytest.mark.parametrize("name", WRITERS)
@given(st.floats(0, 1), st.integers(0, 12), st.text('[]{}<>",:# \n0a', max_size=4))
def test_damage_gives_a_connected_graph_or_an_input_error(saved, name, share, length, noise):
    clean = WRITERS[name](nx.cycle_graph(4))
    start = int(share * len(clean))
    path = saved(name, clean[:start] + noise + clean[start + length :])
    try:
        graph, _ = load(path)
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert len(graph.parts()) == 1


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Abilene.gml", (11, 14, 5)),
        ("Abilene.graphml", (11, 14, 5)),
        ("Abilene.json", (11, 14, 5)),
        ("Cogentco.gml", (197, 243, 28)),
        ("Interoute.graphml", (110, 146, 17)),
        ("grenoble.edgelist", (50, 163, 10)),
    ],
)
def test_real_networks(shared_data, name, expected):
    graph, _ = load(shared_data / "graphs" / name)
    assert (len(graph.sites), len(graph.edges), graph.diameter) == expected


def test_a_real_network_in_four_parts_is_refused(shared_data):
    with pytest.raises(InputError, match=r"4 parts: \[Cologne\]; \[Dortmund\]"):
        load(shared_data / "graphs" / "DeutscheTelekom.graphml")
