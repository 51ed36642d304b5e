# shellcheck shell=sh
# Without Graphviz, its input must at least be a graph.
command -v dot >/dev/null || dot() { grep -c '^digraph'; }
