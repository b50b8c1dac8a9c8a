import bz2
import gzip
import lzma
import multiprocessing
import zlib

import numpy as np
import pytest
from compression import zstd
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import simkit
from helpers.trajectory_files import (
    assert_same_chains,
    format_data_file,
    format_dump,
    make_wavy_ring,
    run_lammps,
    write_text_file,
)
from simkit import SimkitError, SimkitWarning
from simkit.io import lammps_dump

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis", "error::simkit.SimkitWarning")

RINGS = [make_wavy_ring(1, 30, (19, 41, -1)), make_wavy_ring(2, 40, (5, 5, 5))]
TILTED = [[20, 0, 0], [-4, 21, 0], [3, 5, 22]]


def format_moving_frames(frames, **options):
    return [
        format_dump([r + k for r in RINGS], step=10 * k, seed=k, **options) for k in range(frames)
    ]


@pytest.mark.parametrize("cell", [None, TILTED])
@pytest.mark.parametrize(
    ("columns", "unwrapped"),
    [
        ("id mol x y z", False),
        ("mol zs ys xs type id", False),
        ("id mol xu yu zu", True),
        ("id mol xu yu zu ix iy iz", True),
        ("iz iy ix id mol x y z", True),
        ("id mol xs ys zs ix iy iz", True),
        ("id mol xsu ysu zsu", True),
    ],
)
def test_reads_every_kind_of_coordinate(tmp_path, columns, unwrapped, cell):
    text = format_dump(RINGS, columns, 7, cell, origin=(-3, 2, -10), seed=0, molecules=[9, 4])
    (frame,) = simkit.load(write_text_file(tmp_path / "dump", text))
    assert (frame.ids.tolist(), frame.step) == ([4, 9], 7)
    np.testing.assert_allclose(frame.box.vectors, cell or 20 * np.eye(3))
    np.testing.assert_allclose(frame.box.origin, [-3, 2, -10])
    assert_same_chains(frame.rings, RINGS[::-1], None if unwrapped else frame.box)


@pytest.mark.parametrize(
    "reformat",
    [
        lambda text: text.replace("\n", " \n"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "".join(
            line if "ITEM" in line else "  " + line.replace(" ", " \t ")
            for line in text.splitlines(keepends=True)
        ),
        lambda text: text + "\n\n",
    ],
)
def test_ignores_whitespace(tmp_path, reformat):
    frames = simkit.load(
        write_text_file(tmp_path / "dump", reformat("".join(format_moving_frames(2))))
    )
    assert len(frames) == 2
    assert_same_chains(frames[1].rings, [r + 1 for r in RINGS], frames[1].box)


def test_reads_units_time_and_changing_box(tmp_path):
    text = "ITEM: UNITS\nlj\n" + "".join(
        f"ITEM: TIME\n{k / 4}\n" + format_dump(RINGS, "id mol xs ys zs", k, np.eye(3) * (20 + k))
        for k in range(3)
    )
    for k, frame in enumerate(simkit.load(write_text_file(tmp_path / "dump", text))):
        assert (frame.time, frame.box.lengths[0]) == (k / 4, 20 + k)
        assert_same_chains(frame.rings, RINGS, frame.box)


def test_only_pp_boundaries_are_periodic(tmp_path):
    text = format_dump(RINGS, "id mol xu yu zu")
    (slab,) = simkit.load(write_text_file(tmp_path / "slab", text.replace("pp pp pp", "pp pp fm")))
    (free,) = simkit.load(write_text_file(tmp_path / "free", text.replace("pp pp pp", "ss ss ff")))
    assert (slab.box.periodic.tolist(), free.box) == ([True, True, False], None)


@pytest.mark.parametrize(
    ("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma), (".zst", zstd)]
)
def test_indexes_and_slices_compressed_dump(tmp_path, suffix, module):
    compressed = module.compress("".join(format_moving_frames(6)).encode())
    frames = simkit.load(write_text_file(tmp_path / f"dump{suffix}", compressed))
    assert [frames[k].step for k in (4, 1, -1, 0)] == [40, 10, 50, 0]
    assert [frame.step for frame in frames[::-2][1:]] == [30, 10]
    with pytest.raises(IndexError):
        frames[6]


def test_reads_file_series_in_numerical_order(tmp_path):
    for k, text in enumerate(format_moving_frames(12)):
        write_text_file(tmp_path / f"dump.{10 * k}", text)
    assert [frame.step for frame in simkit.load(tmp_path / "dump.*")] == list(range(0, 120, 10))


@pytest.fixture(scope="module")
def long_frames():
    rings = [make_wavy_ring(k, 40, (k, 0, 0)) for k in range(200)]
    text = format_dump(rings, step=987654321)
    return rings, [f"ITEM: TIME\n{k}\n" + text.replace("987654321", str(k)) for k in range(60)]


def test_indexes_long_dump_without_reading_it(tmp_path, monkeypatch, long_frames):
    rings, texts = long_frames
    path, sizes = write_text_file(tmp_path / "dump", "".join(texts)), []
    read_available = lammps_dump.read_available
    monkeypatch.setattr(
        lammps_dump, "read_available", lambda f, size: sizes.append(size) or read_available(f, size)
    )
    frames = simkit.load(path)
    assert len(frames) == 60
    assert_same_chains(frames[45].rings, rings, frames[45].box)
    assert sum(sizes) < 0.15 * path.stat().st_size
    assert [(frame.step, frame.time) for frame in frames] == [(k, k) for k in range(60)]


def test_forked_workers_share_trajectory(tmp_path, long_frames):
    frames = simkit.load(write_text_file(tmp_path / "dump", "".join(long_frames[1][:30])))
    frames[3], frames[1]

    def check_steps():
        assert [frame.step for frame in frames] == list(range(30))

    workers = [multiprocessing.get_context("fork").Process(target=check_steps) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0, 0]
    check_steps()


@pytest.mark.parametrize("kept_size", [0.001, 0.5, 0.9999])
def test_skips_truncated_frame_before_restart(tmp_path, long_frames, kept_size):
    texts = long_frames[1][:6]
    texts[3] = texts[3][: int(kept_size * len(texts[3]))]
    with pytest.warns(SimkitWarning, match=r"step 3.*cut short"):
        assert [
            f.step for f in simkit.load(write_text_file(tmp_path / "dump", "".join(texts)))
        ] == [
            0,
            1,
            2,
            4,
            5,
        ]


def test_keeps_complete_frames_after_truncation_at_any_byte(tmp_path):
    *whole, last = format_moving_frames(3)
    for size in [*range(1, 130), *range(len(last) - 40, len(last))]:
        with pytest.warns(SimkitWarning, match="last frame is cut short"):
            assert (
                len(simkit.load(write_text_file(tmp_path / "dump", "".join(whole) + last[:size])))
                == 2
            )


@pytest.mark.parametrize("whole", [2, 20])
def test_keeps_complete_frames_of_truncated_gzip(tmp_path, whole):
    *texts, last = format_moving_frames(whole + 1)
    for kept_size in (0, 1, 200, len(last) - 1):
        compressor = zlib.compressobj(wbits=31)
        compressed = compressor.compress(("".join(texts) + last[:kept_size]).encode())
        path = write_text_file(
            tmp_path / "dump.gz", compressed + compressor.flush(zlib.Z_SYNC_FLUSH)
        )
        with pytest.warns(SimkitWarning, match=f"{whole} are whole"):
            frames = simkit.load(path)
            assert len(frames) == whole
        expected = simkit.load(write_text_file(tmp_path / "dump", "".join(texts)))
        for k in (-1, 1):
            np.testing.assert_array_equal(frames[k].positions, expected[k].positions)


@given(
    st.sampled_from(["x y z ix iy iz", "xu yu zu", "xs ys zs ix iy iz", "xsu ysu zsu", "x y z"])
    .map(lambda names: ["id", "mol", "type", *names.split()])
    .flatmap(st.permutations),
    arrays(float, 3, elements=st.floats(-0.5, 0.5)),
    arrays(float, 3, elements=st.floats(-100, 100)),
    st.integers(0, 99),
)
def test_round_trip_for_any_columns_box_and_row_order(tmp_path_factory, names, tilts, origin, seed):
    cell = np.diag([20.0, 21.0, 22.0])
    cell[np.tril_indices(3, -1)] = 20 * tilts
    text = format_dump(RINGS, " ".join(names), 0, cell, origin, seed)
    (frame,) = simkit.load(write_text_file(tmp_path_factory.getbasetemp() / "any.dump", text))
    assert frame.is_continuous == bool({"ix", "xu", "xsu"} & set(names))
    assert_same_chains(frame.rings, RINGS, None if frame.is_continuous else frame.box)
    np.testing.assert_allclose(frame.box.vectors, cell, atol=1e-9)


def test_reads_only_frame_without_final_line_break(tmp_path):
    with pytest.warns(SimkitWarning, match="no line break"):
        (frame,) = simkit.load(write_text_file(tmp_path / "dump", format_dump(RINGS).rstrip()))
    assert_same_chains(frame.rings, RINGS, frame.box)


def test_files_with_same_step_and_atoms_are_separate_frames(tmp_path):
    for k in range(2):
        write_text_file(tmp_path / f"replica.{k}", format_dump([ring + k for ring in RINGS]))
    assert [frame.ring_count for frame in simkit.load(tmp_path / "replica.*")] == [2, 2]


def test_finds_chains_again_when_atom_count_changes(tmp_path):
    systems = [RINGS[:1], RINGS, RINGS, RINGS[:1], [*RINGS, RINGS[0] + 5]]
    text = "".join(
        format_dump(rings, "id mol xu yu zu", k, seed=k) for k, rings in enumerate(systems)
    )
    path = write_text_file(tmp_path / "dump", text)
    for frame, rings in zip(simkit.load(path), systems, strict=True):
        assert_same_chains(frame.rings, rings)
    top = write_text_file(tmp_path / "top.data", format_data_file(RINGS[:1]))
    with pytest.raises(SimkitError, match="atom count changes from 30 to 70"):
        simkit.load(path, top)[1]


@pytest.fixture
def setup_script(tmp_path):
    """Write `RINGS` as top.data, and return the start of a script that reads them."""
    write_text_file(tmp_path / "top.data", format_data_file(RINGS, length=100.0))
    return """atom_style bond
        read_data top.data
        bond_style zero
        bond_coeff 1
        comm_modify cutoff 3
        """


def test_merges_per_processor_dumps_from_lammps(tmp_path, setup_script, mpirun, lmp_program):
    script = """dump a all custom 1 rank.%.dump id mol xu yu zu
        dump b all custom 1 step.%.*.dump id xu yu zu
        dump c all custom 1 empty.%.dump id mol xu yu zu
        dump_modify c thresh mol == 2
        run 2
        """
    run_lammps([*mpirun, lmp_program], "processors 1 1 2\n" + setup_script + script, tmp_path)
    top = tmp_path / "top.data"
    for name, options, rings in [
        ("rank", {}, RINGS),
        ("step", {"top": top}, RINGS),
        ("empty", {}, RINGS[1:]),
    ]:
        frames = simkit.load(tmp_path / f"{name}.*.dump", **options)
        assert [frame.step for frame in frames] == [0, 1, 2]
        assert_same_chains(frames[2].rings, rings, tolerance=1e-4)


def test_rejects_one_rank_file_that_cuts_chains(tmp_path):
    top = write_text_file(tmp_path / "top.data", format_data_file(RINGS))
    path = write_text_file(tmp_path / "dump.0", format_dump([RINGS[0][:20]]))
    with pytest.raises(SimkitError, match="per-processor files"):
        simkit.load(path, top)
    with pytest.warns(SimkitWarning, match="selection cuts 2 bonds"):
        assert len(simkit.load(path, top, select="id 1:20")[0].linear) == 1


def test_reads_or_names_other_dumps_from_lammps(tmp_path, setup_script, lmp_program, cli):
    script = """dump a all custom 1 known.dump id mol xu yu zu
        dump_modify a colname id Atom-ID colname mol Molecule colname xu XU
        dump b all custom 1 renamed.dump id mol xu yu zu
        dump_modify b colname id n colname mol ring colname xu a colname yu b colname zu c
        dump c all custom 1 dump.bin id mol x y z
        dump d all yaml 1 dump.yaml id mol x y z
        compute bonds all property/local batom1 batom2
        dump e all local 1 local.dump c_bonds[*]
        run 0
        write_restart state.restart
        """
    run_lammps(lmp_program, setup_script + script, tmp_path)
    renames = "id=n mol=ring xu=a yu=b zu=c"
    for frames in (
        simkit.load(tmp_path / "known.dump"),
        simkit.load(tmp_path / "renamed.dump", columns=renames),
    ):
        assert_same_chains(frames[0].rings, RINGS, tolerance=1e-4)
    assert cli("writhe", tmp_path / "renamed.dump", "--columns", renames).code == 0
    assert "--columns" in cli("writhe", tmp_path / "renamed.dump").err
    with pytest.raises(SimkitError, match="NAME among n ring a b c"):
        simkit.load(tmp_path / "renamed.dump", columns="x=q")
    for name, description in {
        "dump.bin": "binary LAMMPS dump",
        "dump.yaml": "dump yaml",
        "local.dump": "dump local",
        "state.restart": "restart file",
        "log.lammps": "LAMMPS log",
    }.items():
        with pytest.raises(SimkitError, match=f"does not read this format: .*{description}"):
            simkit.load(tmp_path / name)
