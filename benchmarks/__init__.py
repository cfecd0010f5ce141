"""Benchmarks: `make bench`, or `make bench ARGS=NAME` for some. docs/figures.md has results.

Each module is one benchmark, whose ``measure`` yields its figures. ``__main__`` lists them.
"""
