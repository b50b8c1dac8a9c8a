"""Topological measures of curves and frames: arrays in, arrays out.

- `geometry`: vectors, segments, triangles and chain shapes, for use in kernels.
- `gauss`: writhe, linking numbers and writhe landscapes.
- `surfaces`: minimal surfaces and threadings.
- `primitive_paths`: shortest paths and entanglements.
- `knots`: knot and link identification.
- `functionals`, `knot_energy` and `v2`: geometric measures of one closed curve.
"""
