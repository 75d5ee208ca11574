#!/usr/bin/env python3
"""Adds two arrays of integers on a device, with nothing but the .proto file.

Generate the stubs, then pass a length, or none for 4096:

    protoc -I PREFIX/share/polaris/proto --python_out=. --grpc_out=. \\
        --plugin=protoc-gen-grpc=/usr/bin/grpc_python_plugin polaris/v1/accelerator.proto
    PYTHONPATH=. polarisctl run -- python3 array_add.py
"""

import os
import sys
from array import array
from collections.abc import Iterator

import grpc
from polaris.v1 import accelerator_pb2 as pb
from polaris.v1.accelerator_pb2_grpc import AcceleratorStub

CHUNK_BYTES = 1 << 20


class Session:
    """A session. Each call renews its lease, which is a minute."""

    def __init__(self, channel: grpc.Channel) -> None:
        self.stub = AcceleratorStub(channel)
        opened = self.stub.OpenSession(pb.OpenSessionRequest(lease_ms=60_000))
        self.metadata = [("polaris-session", opened.session)]

    def close(self) -> None:
        self.stub.CloseSession(pb.CloseSessionRequest(), metadata=self.metadata)

    def malloc(self, size: int) -> pb.Location:
        response = self.stub.Malloc(pb.MallocRequest(size=size), metadata=self.metadata)
        return pb.Location(handle=response.handle)

    def write(self, destination: pb.Location, data: bytes) -> None:
        def requests() -> Iterator[pb.MemcpyRequest]:
            yield pb.MemcpyRequest(kind=pb.COPY_KIND_HOST_TO_DEVICE, destination=destination, size=len(data))
            for start in range(0, len(data), CHUNK_BYTES):
                yield pb.MemcpyRequest(data=data[start : start + CHUNK_BYTES])

        # There are no responses, but reading them waits for the result.
        list(self.stub.Memcpy(requests(), metadata=self.metadata))

    def read(self, source: pb.Location, size: int) -> bytes:
        request = pb.MemcpyRequest(kind=pb.COPY_KIND_DEVICE_TO_HOST, source=source, size=size)
        return b"".join(chunk.data for chunk in self.stub.Memcpy(iter([request]), metadata=self.metadata))

    def run(self, kernel: str, arguments: list[pb.Argument]) -> None:
        self.stub.RunKernel(pb.RunKernelRequest(kernel=kernel, arguments=arguments), metadata=self.metadata)


def add(session: Session, a: "array[int]", b: "array[int]") -> "array[int]":
    size = len(a) * a.itemsize
    buffers = [session.malloc(size) for _ in range(3)]
    session.write(buffers[0], a.tobytes())
    session.write(buffers[1], b.tobytes())
    session.run("krnl_arrayAdd", [*(pb.Argument(buffer=each) for each in buffers), pb.Argument(int_value=len(a))])
    return array("i", session.read(buffers[2], size))


def main() -> int:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 4096
    a = array("i", range(count))
    b = array("i", range(7, 7 - 3 * count, -3))
    with grpc.insecure_channel(os.environ.get("POLARIS_SERVER", "localhost:7410")) as channel:
        session = Session(channel)
        try:
            c = add(session, a, b)
        finally:
            session.close()
    right = sum(x + y == z for x, y, z in zip(a, b, c, strict=True))
    print(f"{'PASS' if right == count else 'FAIL'}: {right} of {count} sums are right")
    return 0 if right == count else 1


if __name__ == "__main__":
    sys.exit(main())
