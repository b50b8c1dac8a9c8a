"""The Gauss integral: writhe, linking numbers and writhe landscapes.

- `writhe`: functions of one or two curves. `landscapes` and `linking`: functions of a frame.
- `solid_angle`, `sums`, `far_field` and `gpu`: the kernels.
"""
