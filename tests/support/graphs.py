"""Graphs of a hundred routers: one as sparse as real backbones, and the extremes of length, degree and links."""

import networkx as nx

LARGE_GRAPHS = {
    "sparse": nx.compose(nx.random_labeled_tree(100, seed=3), nx.gnm_random_graph(100, 25, seed=3)),
    "chain": nx.path_graph(100),
    "star": nx.star_graph(99),
    "leaf-spine": nx.complete_bipartite_graph(96, 4),
}
