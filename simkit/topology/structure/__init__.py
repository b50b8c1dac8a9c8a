"""Kernels for the static structure of chains and melts: arrays in, arrays out.

- `groups`: `ChainGroup`, the chains of one length and kind that the kernels take.
- `contour`: internal distances and bond correlations along the contour, by FFT.
- `contacts`: the probability that two beads of one chain are in contact.
- `debye`: the isotropic form factor, from a histogram of pair distances.
- `structure_factor`: the structure factor of a periodic system, in shells of |q|.
- `density_modes`: the Fourier modes of the bead density, by a non-uniform FFT or a direct sum.
- `gyration`: the eigenvalues of the gyration tensor, and shape descriptors.
- `rouse`: coordinates about each chain's centre, and Rouse modes.
"""
