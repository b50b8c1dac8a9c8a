"""The worker process, which executes the runs that its parent requests, one at a time.

Requests are JSON lines on standard input, which MPI launchers forward to rank 0. The pipe closes
when the parent exits for any reason, and the worker then exits too.
"""

import json
import logging
import os
import signal
import sys
import threading
import traceback
import warnings
from queue import SimpleQueue
from typing import Any

from simkit.engines import mpi
from simkit.errors import SimkitError, SimkitWarning
from simkit.runs.campaign.precompile import precompile_kernels
from simkit.runs.launch import run
from simkit.signals import RunStopped

#: The prefix of a reply line. All other output is the run's log.
REPLY_PREFIX = "simkit-reply: "
STOP_REQUEST = {"stop": True}


def serve_requests() -> None:
    """Answer requests until standard input closes. Under MPI, rank 0 broadcasts each one."""
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("simkit").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    requests: SimpleQueue[dict[str, Any]] = SimpleQueue()
    communicator, is_root = mpi.get_communicator(), not mpi.is_follower()
    if is_root:
        threading.Thread(target=_read_requests, args=(requests,), daemon=True).start()
    while True:
        request = requests.get() if is_root else None
        reply = _handle_request(communicator.bcast(request) if communicator else request)
        if is_root:
            print(f"\n{REPLY_PREFIX}{json.dumps(reply)}", flush=True)


def _read_requests(requests: SimpleQueue[dict[str, Any]]) -> None:
    for request in map(json.loads, sys.stdin):
        if request == STOP_REQUEST:  # A run checkpoints on SIGTERM; between runs, nothing is lost.
            os.kill(os.getpid(), signal.SIGTERM)
        else:
            requests.put(request)
    os._exit(1)


def _handle_request(request: Any) -> dict[str, Any]:
    cause = None
    with warnings.catch_warnings(record=True) as caught:
        try:
            if "precompile" not in request:
                _execute_run(**request)
            elif not mpi.is_follower():
                precompile_kernels(request["precompile"])
        except RunStopped:
            pass
        except (SimkitError, OSError) as error:
            cause = str(error)
        except Exception as error:
            traceback.print_exc()
            cause = f"{type(error).__name__}: {error}"
    for warning in caught:
        print(f"warning: {warning.message}")
    messages = [
        str(warning.message) for warning in caught if issubclass(warning.category, SimkitWarning)
    ]
    return {"cause": cause, "warnings": messages}


def _execute_run(config: dict[str, Any], directory: str, threads: int, gpu: bool) -> None:
    if gpu and not config.get("platform"):
        from simkit.engines.openmm import find_gpu_platform

        # A fallback to the CPU would occupy the allocated GPU for many times as long.
        if not find_gpu_platform():
            raise SimkitError("jobs.gpu is set, but OpenMM finds no GPU: install the extra `gpu`")
    run(config, directory, threads=threads)
