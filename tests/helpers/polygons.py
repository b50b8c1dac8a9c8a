"""Smooth knots and Gaussian polygons."""

import numpy as np


def make_round_torus_knot(p, q, beads):
    angle = np.linspace(0, 2 * np.pi, beads, endpoint=False)
    radius = 2 + np.cos(q * angle)
    return np.c_[radius * np.cos(p * angle), radius * np.sin(p * angle), np.sin(q * angle)]


def make_gaussian_polygons(count, beads, seed):
    steps = np.random.default_rng(seed).normal(size=(count, beads, 3))
    return (steps - steps.mean(axis=1, keepdims=True)).cumsum(axis=1)
