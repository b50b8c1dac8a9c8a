"""Small systems and the files that hold them, written without simkit's own writers."""

import os
import subprocess

import numpy as np


def make_circle(beads=24, radius=3.0, centre=(0, 0, 0), plane="xy"):
    angle = np.linspace(0, 2 * np.pi, beads, endpoint=False) + 0.1
    points = np.zeros((beads, 3))
    points[:, ["xyz".index(axis) for axis in plane]] = np.c_[np.cos(angle), np.sin(angle)] * radius
    return points + centre


def make_wavy_ring(seed, beads=30, centre=(0, 0, 0)):
    return make_circle(beads, beads / 6.3, centre) + np.random.default_rng(seed).normal(
        0, 0.1, (beads, 3)
    )


def make_rod(beads=20, start=(0, 0, 0)):
    return np.outer(np.arange(beads), [0, 0, 0.9]) + start


def make_scripted_pair(threaded, shift=0.0, reach=1.0):
    """Make a flat ring, and an upright one that passes `reach` through it or lies above it."""
    height = 3.0 - reach if threaded else 4.0
    return [make_circle(36, 5.0) + shift, make_circle(24, 3.0, (0.2, 0.3, height), "xz") + shift]


def format_dump(
    chains, columns="id mol x y z", step=0, cell=None, origin=(0, 0, 0), seed=None, molecules=None
):
    """Format one frame of a LAMMPS dump; `seed` shuffles its lines."""
    cell = np.diag([20.0] * 3) if cell is None else np.asarray(cell, float)
    points = np.concatenate(chains)
    scaled = (points - origin) @ np.linalg.inv(cell)
    images = np.floor(scaled).astype(int)
    molecules = np.repeat(molecules or np.arange(len(chains)) + 1, list(map(len, chains)))
    values = {"id": np.arange(len(points)) + 1, "mol": molecules, "type": molecules % 2 + 1}
    kinds = {"{}": points - images @ cell, "{}u": points, "{}s": scaled - images, "{}su": scaled}
    for name, array in {**kinds, "i{}": images}.items():
        values |= {name.format(axis): array[:, k] for k, axis in enumerate("xyz")}
    order = np.arange(len(points))
    if seed is not None:
        np.random.default_rng(seed).shuffle(order)
    rows = zip(*(values[name][order].round(7).tolist() for name in columns.split()), strict=True)

    corners = origin + np.indices((2, 2, 2)).reshape(3, 8).T @ cell
    bounds, tilts = [corners.min(axis=0), corners.max(axis=0)], cell[np.tril_indices(3, -1)]
    box = np.column_stack([*bounds, tilts] if tilts.any() else bounds).tolist()
    return (
        f"ITEM: TIMESTEP\n{step}\nITEM: NUMBER OF ATOMS\n{len(points)}\n"
        f"ITEM: BOX BOUNDS {'xy xz yz ' if tilts.any() else ''}pp pp pp\n{format_rows(box)}"
        f"ITEM: ATOMS {columns}\n{format_rows(rows)}"
    )


def format_data_file(
    rings, linear=(), style="bond", extra_bonds=(), solvent=0, ids=None, length=20.0
):
    """Format a LAMMPS data file; `ids` gives the beads' atom ids, in the chains' order."""
    chains = [*rings, *linear]
    points = np.concatenate([*chains, np.ones((solvent, 3))])
    ids = np.arange(len(points)) + 1 if ids is None else ids
    sizes = list(map(len, chains))
    molecules = np.repeat([*range(1, len(chains) + 1), 0], [*sizes, solvent])
    bonds = list(extra_bonds)
    for k, members in enumerate(np.split(ids, np.cumsum(sizes))[:-1]):
        bonds += list(zip(members, np.roll(members, -1), strict=True))[
            : None if k < len(rings) else -1
        ]
    charge = [-0.5] if style == "full" else []
    atoms = [
        [i, molecule, 1, *charge, *(point % length).round(7), *(point // length).astype(int)]
        for i, molecule, point in zip(ids, molecules, points, strict=True)
    ]
    box = "".join(f"0 {length} {axis}lo {axis}hi\n" for axis in "xyz")
    return (
        f"A title\n\n{len(atoms)} atoms\n{len(bonds)} bonds\n1 atom types\n1 bond types\n\n{box}\n"
        f"Masses\n\n1 1.0\n\nAtoms # {style}\n\n{format_rows(atoms)}\n"
        f"Bonds\n\n{format_rows([k + 1, 1, a, b] for k, (a, b) in enumerate(bonds))}"
    )


def format_molecules(points, bonds, molecules=None, types=None, length=200.0):
    """Format a LAMMPS data file of any molecular graph. `bonds` has zero-based atom indices."""
    molecules, types = (np.ones(len(points), int) if v is None else v for v in (molecules, types))
    atoms = zip(molecules, types, np.mod(points, length).round(7), strict=True)
    box = "".join(f"0 {length} {axis}lo {axis}hi\n" for axis in "xyz")
    return (
        f"A title\n\n{len(points)} atoms\n{len(bonds)} bonds\n{max(types)} atom types\n"
        f"1 bond types\n\n{box}\nAtoms # bond\n\n"
        + format_rows([k, molecule, kind, *x] for k, (molecule, kind, x) in enumerate(atoms, 1))
        + "\nBonds\n\n"
        + format_rows([k, 1, a + 1, b + 1] for k, (a, b) in enumerate(bonds))
    )


def list_bonds(start, stop, closed=True):
    """List the bonds of a chain on the atom indices `range(start, stop)`."""
    return [(k, k + 1) for k in range(start, stop - 1)] + [(stop - 1, start)] * closed


def format_gro(points, names, residue_names, residue_numbers, box="20 20 20", title="A title"):
    """Format one frame of a GRO file."""
    rows = zip(residue_numbers, residue_names, names, points, strict=True)
    lines = [
        f"{number:5d}{residue:<5}{name:>5}{k:5d}{x:8.3f}{y:8.3f}{z:8.3f}\n"
        for k, (number, residue, name, (x, y, z)) in enumerate(rows, 1)
    ]
    return f"{title}\n{len(lines)}\n{''.join(lines)} {box}\n"


def run_lammps(command, script, directory):
    """Run `script` in `directory`. `command` is the LAMMPS executable, or an MPI command line."""
    command = [command] if isinstance(command, str) else command
    (directory / "in.lmp").write_text(script)
    arguments = [*command, "-screen", "none", "-in", "in.lmp"]
    subprocess.run(arguments, cwd=directory, check=True, env=dict(os.environ))


def format_rows(rows, delimiter=" "):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def write_text_file(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def assert_same_chains(actual, expected, box=None, tolerance=1e-5):
    """Assert equal positions. With a `box`, each chain may be shifted by whole periods."""
    assert list(map(len, actual)) == list(map(len, expected))
    for a, b in zip(actual, expected, strict=True):
        shift = 0 if box is None else box.compute_shifts(box.get_images(a[0] - b[0]))
        np.testing.assert_allclose(a - shift, b, atol=tolerance)
