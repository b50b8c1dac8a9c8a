"""Minimal surfaces of rings, and the chains that pierce them.

- `minimal_surface` computes the disc of least area that spans a ring, as a `Surface`.
- `threading.analyse_threading` finds the threadings of a frame.
"""

from simkit.topology.surfaces.disc import Surface, minimal_surface

__all__ = ["Surface", "minimal_surface"]
