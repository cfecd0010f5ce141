"""The spanning tree, and the one way in which numbers are added up it, in the open or masked."""

from meshbandit._mesh.tree.sums import BlockLayout, PartialSum, add_sums
from meshbandit._mesh.tree.tree import Tree

__all__ = ["BlockLayout", "PartialSum", "Tree", "add_sums"]
