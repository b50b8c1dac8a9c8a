"""Curves with known topology, and naive reference implementations of the kernels."""

import numpy as np
from scipy.spatial.transform import Rotation


def make_circle(n, radius=1.0, centre=(0, 0, 0), plane="xy"):
    angle = np.linspace(0, 2 * np.pi, n, endpoint=False)
    points = np.zeros((n, 3))
    points[:, "xyz".index(plane[0])] = radius * np.cos(angle)
    points[:, "xyz".index(plane[1])] = radius * np.sin(angle)
    return points + centre


def make_random_ring(rng, n):
    steps = rng.normal(size=(n, 3))
    steps /= np.linalg.norm(steps, axis=1, keepdims=True)
    return (steps - steps.mean(axis=0)).cumsum(axis=0)


def make_lattice_path(*corners):
    """Build the closed path of unit steps through `corners`, which differ along one axis each."""
    corners = np.array(corners, dtype=float)
    sides = zip(corners, np.roll(corners, -1, axis=0), strict=True)
    return np.concatenate(
        [a + np.sign(b - a) * np.arange(np.abs(b - a).sum())[:, None] for a, b in sides]
    )


def make_rotation(seed):
    return Rotation.random(random_state=seed).as_matrix()


def compute_naive_writhe_matrix(a, b=None, closed=True):
    """Compute ω by Klenin and Langowski's formula: four dihedral angles and a sign."""
    is_self_pair = b is None
    b = a if is_self_pair else b
    (p1, p2), (p3, p4) = (
        (curve, np.roll(curve, -1, axis=0)) if closed else (curve[:-1], curve[1:])
        for curve in (a, b)
    )
    p1, p2 = p1[:, None], p2[:, None]
    corners = [p3 - p1, p4 - p1, p4 - p2, p3 - p2]
    normals = [np.cross(corners[k], corners[(k + 1) % 4]) for k in range(4)]
    # arcsin(n · m) of the unit normals, in a form that stays accurate near ±1.
    area = sum(
        np.arctan2((n * m).sum(-1), np.linalg.norm(np.cross(n, m), axis=-1))
        for n, m in zip(normals, normals[1:] + normals[:1], strict=True)
    )
    omega = area * np.sign((np.cross(p4 - p3, p2 - p1) * corners[0]).sum(-1)) / (4 * np.pi)
    if is_self_pair:
        gap = np.abs(np.subtract.outer(*[np.arange(len(omega))] * 2))
        omega[(gap < 2) | (closed & (gap == len(omega) - 1))] = 0
    return omega


@np.errstate(divide="ignore", invalid="ignore")  # A bond lies parallel to its own image.
def find_naive_piercings(surface, ring):
    """Find contour positions and signs by testing every bond against every triangle."""
    a, b, c = surface.vertices[surface.triangles].transpose(1, 0, 2)
    along = (np.roll(ring, -1, axis=0) - ring)[:, None]
    normal, offset = np.cross(b - a, c - a), ring[:, None] - a
    facing = (along * normal).sum(-1)
    moment = np.cross(offset, along)
    t = -(offset * normal).sum(-1) / facing
    u, v = -(moment * (c - a)).sum(-1) / facing, (moment * (b - a)).sum(-1) / facing
    hit = (t >= 0) & (t < 1) & (u >= 0) & (v >= 0) & (u + v <= 1)
    contour = np.nonzero(hit)[0] + t[hit]
    return np.sort(contour), np.sign(facing[hit])[np.argsort(contour)]
