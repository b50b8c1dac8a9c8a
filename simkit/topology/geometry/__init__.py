"""Geometric primitives for kernels.

- `vectors`: three-vectors as tuples.
- `segments`: distances between segments, and segment-triangle tests.
- `segment_boxes` and `triangle_grid`: spatial indices of segments and of triangles.
- `shape`: the centre, size and asphericity of chains.
"""
