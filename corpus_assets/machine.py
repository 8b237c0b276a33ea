"""Where work runs by default, and the settings of a process that builds."""

import atexit
import ctypes
import functools
import gc
import os
import sys

CLUSTER_VARIABLE = "CORPUS_ASSETS_CLUSTER"
# Of a build's memory.
BASE_BYTES, BYTES_PER_CORE = 400_000_000, 200_000_000

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8


@functools.cache
def usable_cores() -> int:
    """As many as the process may run on, and as its container's CPU quota and memory limit allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if cores <= 2:
        return cores
    import duckdb

    # DuckDB reads cgroups v1 and v2, and Slurm's variables. Its memory limit is 80% of what it finds.
    with duckdb.connect() as database:
        query = "select current_setting('threads'), parse_formatted_bytes(current_setting('memory_limit'))"
        [(quota, memory)] = database.sql(query).fetchall()
    return max(1, min(cores, int(quota), int(memory - BASE_BYTES) // BYTES_PER_CORE))


def tune_interpreter() -> None:
    """For the start of a process that is ours, before NumPy and Arrow are imported."""
    # Nothing here multiplies matrices, and the idle threads would spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # One allocator for all, so that what Arrow frees serves NumPy and the engines.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # The collector would otherwise walk every imported module again and again, and once more at exit.
    gc.freeze()
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A thread that only needs the GIL between two reads should not wait 5 ms for one that is plotting.
    sys.setswitchinterval(0.001)
    _tune_allocator()


def _tune_allocator() -> None:
    """Has glibc reuse the buffers of one batch for the next. By default the kernel clears fresh pages for each."""
    if sys.platform == "linux":
        settings = {
            _M_MMAP_THRESHOLD: 32 << 20,
            _M_TRIM_THRESHOLD: 128 << 20,
            # The size of a thread's heap. With less, glibc unmaps each heap as soon as it is empty.
            _M_TOP_PAD: 64 << 20,
            _M_ARENA_MAX: 2,
        }
        # musl has no such function.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            for setting, value in settings.items():
                mallopt(setting, value)
