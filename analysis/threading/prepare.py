"""Compute every data set, model and prediction of the threading study in `--jobs` processes.

The figure scripts compute whatever is missing in one process; after this script they only draw.
"""

import multiprocessing
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor

from analysis.threading.study import ESTIMATORS, HELD_OUT, MODELS, ThreadingStudy

# A thread waits for each task's dependencies, so there must be at least one for each task.
_MAX_TASK_COUNT = 1000


def main() -> None:
    study, start = ThreadingStudy.from_command_line(__doc__), time.monotonic()
    context = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(study.job_count, context) as processes,
        ThreadPoolExecutor(_MAX_TASK_COUNT) as threads,
    ):

        def submit_task(
            method: Callable, *arguments: object, after: Iterable[Future] = ()
        ) -> Future:
            def run_task() -> None:
                for dependency in after:
                    dependency.result()
                path = processes.submit(method, *arguments).result()
                print(f"{time.monotonic() - start:6.0f} s  {path}", flush=True)

            return threads.submit(run_task)

        test_systems = [HELD_OUT, *study.melts[::-1], *study.solutions]
        datasets = {
            system: submit_task(study.ensure_dataset, system)
            for system in [*study.list_training_systems("threadnet"), *test_systems]
        }
        weights = {
            model: [
                submit_task(
                    study.ensure_weights,
                    model,
                    seed,
                    after=[datasets[system] for system in study.list_training_systems(model)],
                )
                for seed in range(study.scale.seed_count)
            ]
            for model in ESTIMATORS
        }
        predictions = [
            submit_task(
                study.ensure_predictions,
                model,
                system,
                after=[datasets[system], *weights.get(model, ())],
            )
            for system in test_systems
            for model in MODELS
        ]
        for task in predictions:
            task.result()


if __name__ == "__main__":
    main()
