"""Primitive paths: all chains of a frame shortened together, with no crossing.

- `find_primitive_paths` returns the paths, kinks and holders of a frame as `PrimitivePaths`.
- `shorten` repeats the kernels of `sweep` and `slide` on the linked nodes of `network`.
  `segment_grid` and `obstacles` find the segments that block a move.
- `rings` and `hooks` handle the contacts that a sweep cannot move.
"""

from simkit.topology.primitive_paths.paths import PrimitivePaths, find_primitive_paths

__all__ = ["PrimitivePaths", "find_primitive_paths"]
