"""The threading paper's figure 4 and its timings: melts of long rings."""

import time
from collections.abc import Callable

import pandas as pd
from matplotlib.figure import Figure

import simkit
from analysis.threading.panels import STYLES, draw_confusion, draw_recall, save_figure
from analysis.threading.study import MODELS, ThreadingStudy
from simkit.frame import Frame
from simkit.ml import load_model
from simkit.ml.threading.detect import find_candidate_pairs
from simkit.ml.threading.pairs import Pairs
from simkit.storage.tables import write_table

PAPER_RATES = {400: (0.93, 0.01), 800: (0.92, 0.01), 1600: (0.91, 0.01)}
# For 200 rings on one core, by ring length.
PAPER_SECONDS = {"surfaces": {400: 200 * 60, 800: 711 * 60}, "CNN1D": {400: 870, 800: 56 * 60}}
_COLOURS = {
    "surfaces": "black",
    "CNN1D": STYLES["cnn1d"]["color"],
    "ThreadNet": STYLES["threadnet"]["color"],
}


def measure_cpu_seconds(job: Callable[[Frame], object], frame: Frame) -> float:
    """Time `job` on `frame`, after a call on a few of its rings that compiles the kernels."""
    job(Frame(frame.rings[:8], frame.box))
    start = time.process_time()
    job(frame)
    return time.process_time() - start


def measure_timings(study: ThreadingStudy, melt: str) -> pd.DataFrame:
    """Time one frame on one thread. CNN1D is the paper's pipeline: filter, landscapes, network."""
    if not (path := study.directory / "predictions" / f"timings-{melt}.parquet").exists():
        frame = simkit.load(study.ensure_frames(melt))[-1]
        cnn1d = load_model(study.ensure_weights("cnn1d", 0), threads=1)
        weights = str(study.ensure_weights("threadnet", 0))
        jobs = {
            "surfaces": lambda frame: simkit.find_threadings(frame, threads=1),
            "CNN1D": lambda frame: cnn1d.predict(
                Pairs.from_frame(frame, *find_candidate_pairs(frame, True), 1)
            ),
            "ThreadNet": lambda frame: simkit.find_threadings(frame, "cnn", 1, weights=weights),
        }
        row = {"melt": melt, "rings": frame.ring_count, "beads": len(frame.rings[0])}
        seconds = {name: measure_cpu_seconds(job, frame) for name, job in jobs.items()}
        write_table(path, pd.DataFrame([row | seconds]))
    return pd.read_parquet(path)


def main() -> None:
    study = ThreadingStudy.from_command_line(__doc__)
    for melt in study.melts:
        study.print_scores(melt, [melt])
    times = pd.concat([measure_timings(study, melt) for melt in study.melts]).sort_values("beads")
    print(f"\nCPU seconds for a frame\n{times.to_string(index=False, float_format='%.2f')}")

    figure = Figure(figsize=(max(10, 3.2 * len(times)), 10.5), layout="constrained")
    matrices, curves = figure.subfigures(2, height_ratios=(3, 2))
    grid = matrices.subplots(2, len(times), squeeze=False)
    for (upper, lower), melt, beads in zip(grid.T, times["melt"], times["beads"], strict=True):
        scores = study.compute_scores("cnn1d", [melt])
        draw_confusion(upper, f"CNN1D, N = {beads}", scores, PAPER_RATES.get(beads))
        draw_confusion(lower, f"ThreadNet, N = {beads}", study.compute_scores("threadnet", [melt]))
    recall, cost = curves.subplots(1, 2)
    for model in MODELS:
        draw_recall(recall, model, study.read_predictions(model, study.melts))
    recall.legend(frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    for method, colour in _COLOURS.items():
        per_ring = times[method] / times["rings"]
        cost.loglog(times["beads"], per_ring, "o-", color=colour, label=method)
        if paper := PAPER_SECONDS.get(method):
            per_ring = [seconds / 200 for seconds in paper.values()]
            cost.loglog(list(paper), per_ring, "s--", color=colour, label=f"{method}, paper")
    cost.set_xticks(ticks := sorted({*times["beads"], 400, 800}), ticks)
    cost.set_xticks([], minor=True)
    cost.set(xlabel="ring length N", ylabel="CPU seconds per ring")
    cost.legend(frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    save_figure(study, figure, "figure4.png")


if __name__ == "__main__":
    main()
