"""Fails if more than a few files import each other in a cycle. Imports for types and inside functions count."""

import sys

import grimp

LARGEST_CYCLE = 8

graph = grimp.build_graph("svmqp")
cycles = {
    frozenset(graph.find_upstream_modules(module) & graph.find_downstream_modules(module) | {module})
    for module in graph.modules
}
largest = max(cycles, key=len)
print(f"The largest import cycle has {len(largest)} files: {', '.join(sorted(largest))}")
sys.exit(len(largest) > LARGEST_CYCLE)
