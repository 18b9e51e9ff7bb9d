"""The processes that train one model together: just this one, or all that `mpiexec` started."""

import atexit
import faulthandler
import functools
import os
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from glassgrad.extras import require
from glassgrad.geometry import Array
from glassgrad.kernels import dispatch
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import wrap

JOIN_SECONDS = 600


def _launched(*variables: str) -> int | None:
    return next((int(os.environ[name]) for name in variables if os.environ.get(name)), None)


def rank() -> int:
    """This process's number under `mpiexec`, or else 0. Print and save only where it is 0."""
    # Those of MPICH (and so of Intel MPI and Slurm's PMI), of Open MPI, and of any PMIx launcher.
    return _launched("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK") or 0


def _launched_size() -> int | None:
    """How many processes were started. None if only MPI can tell, as under `prterun`."""
    size = _launched("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
    return size or (_launched("SLURM_STEP_NUM_TASKS") if "PMIX_RANK" in os.environ else 1)


class Team:
    """One process alone."""

    rank, size = 0, 1

    def gather[T](self, value: T) -> list[T]:
        """Every process's `value`."""
        return [value]

    def from_first[T](self, value: T) -> T:
        """The first process's `value`."""
        return value

    def shards(self, plan: list[Array]) -> list[Array]:
        """This process's part of each batch. A part may be empty."""
        return plan

    def average_gradients(self, params: Sequence[Tensor], weight: float) -> float:
        """Replace the gradients by their weighted mean over the team. Returns the total weight."""
        return weight

    @contextmanager
    def together(self) -> Iterator[None]:
        """Around work that every process must join, and finish."""
        yield


def _wait_for_every_process_to_reach_fit() -> Any:
    # MPI starts once all have come, and holds the interpreter's lock until then.
    faulthandler.dump_traceback_later(JOIN_SECONDS, exit=True)
    try:
        return require("mpi4py.MPI", "mpi")
    finally:
        faulthandler.cancel_dump_traceback_later()


class MPITeam(Team):
    """The processes of an MPI job."""

    def __init__(self) -> None:
        self.mpi = _wait_for_every_process_to_reach_fit()
        self.world = self.mpi.COMM_WORLD.Dup()
        self.rank, self.size = self.world.rank, self.world.size
        if (self.rank, self.size) != (rank(), _launched_size() or self.size):
            raise RuntimeError(
                f"This process was started as number {rank()} of {_launched_size() or 'several'}, "
                f"but to mpi4py it is number {self.rank} of {self.size}. Use the launcher of the "
                "MPI library that mpi4py loads."
            )
        atexit.register(_leave)
        self._share_cores()

    def _share_cores(self) -> None:
        """Processes on the same cores must not each start a thread for all of them."""
        every = set(range(os.cpu_count() or 1))
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else every
        place = self.mpi.Get_processor_name(), cores
        share = max(1, len(cores) // self.gather(place).count(place))
        dispatch.set_num_threads(min(share, dispatch.get_num_threads()))

    def gather[T](self, value: T) -> list[T]:
        return list(self.world.allgather(value))

    def from_first[T](self, value: T) -> T:
        shared: T = self.world.bcast(value)
        return shared

    def shards(self, plan: list[Array]) -> list[Array]:
        return [self._shard(batch) for batch in self.from_first(plan)]

    def _shard(self, batch: Array) -> Array:
        # Batch norm cannot train on one example, so a short batch goes to fewer processes.
        takers = min(self.size, max(1, len(batch) // 2))
        return batch[self.rank :: takers] if self.rank < takers else batch[:0]

    def average_gradients(self, params: Sequence[Tensor], weight: float) -> float:
        # One message holds all gradients, then who has each, then the weight.
        ends = np.cumsum([p.numel() for p in params])
        dtype = np.result_type(np.float32, *{p.dtype for p in params})
        message = np.zeros(ends[-1] + len(params) + 1, dtype)
        *flat, counts = np.split(message, ends)
        pieces = [piece.reshape(p.shape) for p, piece in zip(params, flat, strict=True)]
        for index, p in enumerate(params):
            if p._grad is not None:
                np.multiply(p._grad._data, weight, out=pieces[index], dtype=dtype)
                counts[index] = 1
        counts[-1] = weight
        self.world.Allreduce(self.mpi.IN_PLACE, message)
        if total := float(counts[-1]):
            message[: ends[-1]] /= total
        for p, piece, count in zip(params, pieces, counts, strict=False):
            p.grad = wrap(piece) if count else None
        return total

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            self._roll_call("is in fit")
            yield
        except BaseException:
            # The others would wait for this process for ever.
            self._abort(traceback.format_exc())

    def leave(self) -> None:
        if not self.mpi.Is_finalized():
            self._roll_call("has ended")

    def _roll_call(self, doing: str) -> None:
        if len(set(answers := self.gather(doing))) > 1:
            self._abort(
                f"Process {answers.index('has ended')} has ended, but process "
                f"{answers.index('is in fit')} is in fit. Every process must call fit.\n"
            )

    def _abort(self, reason: str) -> None:
        sys.stdout.flush()
        print(f"Process {self.rank} stops the job:\n{reason}", end="", file=sys.stderr, flush=True)
        _run_exit_handlers()
        self.world.Abort(1)


@functools.cache
def current() -> Team:
    return Team() if _launched_size() == 1 else MPITeam()


def _leave() -> None:
    current().leave()  # type: ignore[attr-defined]


def _run_exit_handlers() -> None:
    """Before a failed job is ended, since they may be saving the user's work."""
    atexit.unregister(_leave)  # It would wait for the other processes.
    atexit._run_exitfuncs()
    sys.stdout.flush()


def _fail_loudly(*error: Any, report: Any = sys.excepthook) -> None:
    """Until MPI has started, MPICH ends a job for a signal but not for an exit code."""
    report(*error)
    sys.stdout.flush()
    if not (sys.flags.inspect or hasattr(sys, "ps1")):  # At a prompt, an error ends nothing.
        _run_exit_handlers()
        os.kill(os.getpid(), signal.SIGTERM)


if _launched_size() != 1:
    sys.excepthook = _fail_loudly
