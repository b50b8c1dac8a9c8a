"""Curves whose knots and links are known by construction."""

import numpy as np
from scipy.spatial.transform import Rotation


def make_torus_knot(p, q, points=120):
    """Make the (p, q) torus knot, which is right-handed for positive p and q."""
    t = np.linspace(0, 2 * np.pi, points, endpoint=False)
    radius = 2 + np.cos(q * t)
    return np.stack([radius * np.cos(p * t), radius * np.sin(p * t), -np.sin(q * t)], axis=1)


def make_braid_rings(word):
    """Make the closure of a braid as self-avoiding unit-step polygons on the cubic lattice."""
    strands, length = max(map(abs, word), default=0) + 1, 4 * len(word) + 2
    rings, remaining_strands = [], set(range(1, strands + 1))
    while remaining_strands:
        corners, strand = [], min(remaining_strands)
        while strand in remaining_strands:
            remaining_strands.remove(strand)
            corners.append((2 * strand, 0, 0))
            for row, generator in enumerate(word):
                x, y, z = 2 * abs(generator), 4 * row + 1, np.sign(generator)
                if strand == abs(generator):
                    corners += [(x, y, 0), (x, y, z), (x + 2, y, z), (x + 2, y + 2, z)]
                    corners.append((x + 2, y + 2, 0))
                    strand += 1
                elif strand == abs(generator) + 1:
                    corners += [(x + 2, y, 0), (x + 1, y, 0), (x + 1, y + 1, 0), (x, y + 1, 0)]
                    strand -= 1
            corners += [(2 * strand, length, 0), (2 * strand, length, -3), (2 * strand, 0, -3)]
        ring = []
        for start, end in zip(np.array(corners), np.roll(corners, -1, axis=0), strict=True):
            ring += [start + k * np.sign(end - start) for k in range(np.abs(end - start).sum())]
        rings.append(np.array(ring))
    return rings


def make_random_polygon(rng, points):
    steps = rng.normal(size=(points, 3))
    return np.cumsum(steps - steps.mean(axis=0), axis=0)


def make_confined_walk(rng, steps, radius):
    """Make a walk of unit steps inside a sphere; the last point is joined to the first."""
    points = [np.zeros(3)]
    while len(points) < steps:
        step = rng.normal(size=3)
        if np.linalg.norm(trial := points[-1] + step / np.linalg.norm(step)) < radius:
            points.append(trial)
    return np.array(points)


def rotate_randomly(curve, rng):
    return curve @ Rotation.random(random_state=rng).as_matrix()


def subdivide_curve(curve, parts):
    fractions = np.arange(parts)[:, None] / parts
    return (curve[:, None] + fractions * (np.roll(curve, -1, axis=0) - curve)[:, None]).reshape(
        -1, 3
    )


def make_open_trefoil(tail=30):
    """Make a right-handed overhand knot between two straight tails of `tail` points each."""
    t = np.linspace(-2.2, 2.2, 60)
    knot = np.stack([t**5 - 10 * t, 2 * (t**3 - 3 * t), t**4 - 4 * t**2], axis=1)
    tail_offsets = np.arange(1, tail + 1)[:, None] * [1.0, 0.0, 0.0]
    return np.concatenate([knot[0] - tail_offsets[::-1], knot, knot[-1] + tail_offsets])
