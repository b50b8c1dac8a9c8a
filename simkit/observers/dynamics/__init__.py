"""Statistics over time, by species and with standard errors, in one pass over the frames.

- `statistics`: `threading_dynamics` for tables in memory, and `analyse_dynamics` for paths.
- `settings`, `description`: the options, and the options and results in words.
- `sources`, `history`, `frame_table`, `time_axis`: the input as one history, read in chunks.
- `boundaries`: chains across periodic boundaries and through flips of a sheared box.
- `lags`: averages over time origins, for frames at any spacing.
- `threadings`: the pass over threadings, with `correlation`, `events`, `survival`, `distributions`
  and `network`.
- `motion`, `diffusion`: the pass over the chains' centres, and the diffusion coefficient.
- `beads`, `bead_sources`, `rouse`: the pass over every bead, for g1, g2 and the Rouse modes.
- `partners`: the correlation of entanglement partners.
- `stress`: the stress relaxation modulus and the viscosity.
- `summary`, `tabulation`: the result tables.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
