"""Self-avoiding polygons on the cubic lattice Z³, and their Monte Carlo moves.

- `melt`: `lattice_melt`, a melt of unknotted, unlinked rings; `melt_moves` has its kernels.
- `knots`: single polygons of a given knot type and length.
- `walk`: `Walker`, the Markov chain on one polygon; `moves` has its proposals.
- `bias`, `features`: the bias energy of a walk, and the features that it depends on.
- `grid`: the lattice directions and the random number generator.
"""
