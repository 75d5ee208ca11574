"""The Python package beside the C++ library, raw gRPC and pyopencl. tools/compare --python runs it.

Usage: compare.py PEER
"""

from __future__ import annotations

import os
import random
import statistics
import subprocess
import sys
import time
from typing import Callable

import array_add
import grpc
import numpy as np
import polarisd
import pyopencl as cl
from polaris.v1 import accelerator_pb2 as pb

BYTES = 256 << 20
LAUNCHES = 1000
INTEGERS = 256
TURNS = 31
WORKS = {"up": "256 MiB to the device", "down": "256 MiB to the host", "launch": "A blocking launch"}

Contender = dict[str, Callable[[], object]]


def repeated(launch: Callable[[], object]) -> Callable[[], object]:
    def run() -> None:
        for _ in range(LAUNCHES):
            launch()

    return run


def with_cpp(peer: subprocess.Popen[str]) -> Contender:
    def ask(work: str) -> Callable[[], object]:
        def run() -> None:
            assert peer.stdin and peer.stdout
            print(work, file=peer.stdin, flush=True)
            if not peer.stdout.readline():
                raise RuntimeError("the C++ program has failed")

        return run

    return {work: ask(work) for work in WORKS}


def with_package() -> Contender:
    device = polarisd.open()
    host = np.frombuffer(bytearray(b"\1") * BYTES, np.uint8)
    large, small = device.zeros(BYTES, np.uint8), device.zeros(INTEGERS, np.int32)
    return {
        "up": lambda: large.set(host),
        "down": lambda: large.get(out=host),
        "launch": repeated(lambda: device.kernels.krnl_arrayAdd(small, small, small, INTEGERS)),
    }


def with_raw_grpc() -> Contender:
    session = array_add.Session(grpc.insecure_channel(os.environ["POLARIS_SERVER"]))
    host = b"\1" * BYTES
    large, small = session.malloc(BYTES), session.malloc(4 * INTEGERS)
    arguments = [*[pb.Argument(buffer=small)] * 3, pb.Argument(int_value=INTEGERS)]
    return {
        "up": lambda: session.write(large, host),
        "down": lambda: session.read(large, BYTES),
        "launch": repeated(lambda: session.run("krnl_arrayAdd", arguments)),
    }


def with_pyopencl() -> Contender:
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    source = "kernel void add(global int* a, global int* b, global int* c, int n) { while (n--) c[n] = a[n] + b[n]; }"
    kernel = cl.Program(context, source).build(cache_dir=False).add
    host = np.frombuffer(bytearray(b"\1") * BYTES, np.uint8)
    large, small = (cl.Buffer(context, cl.mem_flags.READ_WRITE, size) for size in (BYTES, 4 * INTEGERS))
    return {
        "up": lambda: cl.enqueue_copy(queue, large, host),
        "down": lambda: cl.enqueue_copy(queue, host, large),
        "launch": repeated(lambda: kernel(queue, (1,), (1,), small, small, small, np.int32(INTEGERS)).wait()),
    }


def median_seconds(runs: list[Callable[[], object]]) -> list[float]:
    """They take turns, once to warm up and then TURNS times. The order varies, since each may slow the next."""
    times: list[list[float]] = [[] for _ in runs]
    order = random.Random(1)
    for _ in range(1 + TURNS):
        for run, own in order.sample(list(zip(runs, times)), len(runs)):
            began = time.perf_counter()
            run()
            own.append(time.perf_counter() - began)
    return [statistics.median(own[1:]) for own in times]


def describe(work: str, seconds: float, baseline: float) -> str:
    if work == "launch":
        return f"{seconds / LAUNCHES * 1e6:.0f} µs ({(seconds - baseline) / LAUNCHES * 1e6:+.0f} µs)"
    return f"{seconds * 1e3:.0f} ms ({baseline / seconds:.2f}× the speed)"


def main() -> None:
    command = [sys.argv[1], *map(str, (BYTES, LAUNCHES, INTEGERS))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        contenders = [with_cpp(peer), with_package(), with_raw_grpc(), with_pyopencl()]
        print("| Work | C++ | The package | Raw gRPC | pyopencl on PoCL-Remote |\n|---|---|---|---|---|")
        for work, title in WORKS.items():
            times = median_seconds([each[work] for each in contenders])
            cells = [describe(work, each, times[0]) for each in times]
            print(f"| {title} | {cells[0].partition(' (')[0]} | {' | '.join(cells[1:])} |", flush=True)


if __name__ == "__main__":
    main()
