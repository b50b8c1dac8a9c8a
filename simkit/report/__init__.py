"""Plots, the HTML report and the live terminal view.

- `plots`: one matplotlib function for each of simkit's tables.
- `structure_plots`, `motion_plots`: the same for structure, displacements and Rouse modes.
- `writing`: `write_report`, which writes a self-contained HTML page.
- `live`: the terminal view of `simkit watch`.
- `style`: `Units`, the colour palette and the axis labels.
- `threading_figure`, `coverage_figure`, `probe_figure`: the figures of single commands.

Submodules are imported on first use, so `simkit watch` does not load matplotlib.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
