"""A real polarisd with all its ports, and ways to talk to it."""

import hashlib
import http.client
import os
import re
import signal
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import grpc
from polaris.v1 import accelerator_pb2 as pb
from polaris.v1.accelerator_pb2_grpc import AcceleratorStub

POLARISD = os.path.abspath("server/polarisd")
POLARISCTL = os.path.abspath("cli/polarisctl")
# It only ends a failing test.
PATIENCE = 60
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"

Series = tuple[str, frozenset[tuple[str, str]]]


def config(**tenants: str) -> str:
    """Each tenant's token is its name."""
    return "version: 1\n" + "".join(
        f'tenant {{ name: "{name}" token_sha256: "{hashlib.sha256(name.encode()).hexdigest()}" {rest} }}\n'
        for name, rest in tenants.items()
    )


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def connect(address: str) -> grpc.Channel:
    channel = grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)])
    # gRPC 1.51 now and then misreads errno after connect(), and would fail the first call.
    grpc.channel_ready_future(channel).result(PATIENCE)
    return channel


def host_and_port(address: str) -> tuple[str, int]:
    host, port = address.rsplit(":", 1)
    return host, int(port)


class Caller:
    """One tenant's connection, with a session once open() has been called."""

    def __init__(self, address: str, tenant: str | None) -> None:
        self.channel = connect(address)
        self.stub = AcceleratorStub(self.channel)
        self.metadata = [("authorization", f"Bearer {tenant}")] if tenant else []

    def call(self, method: str, **fields: object) -> Any:  # noqa: ANN401
        request = getattr(pb, method + "Request")(**fields)
        if method.startswith("Memcpy"):
            return list(getattr(self.stub, method)(iter([request]), metadata=self.metadata, timeout=PATIENCE))
        return getattr(self.stub, method)(request, metadata=self.metadata, timeout=PATIENCE)

    def open(self, lease_ms: int = 600_000) -> "Caller":
        self.metadata.append(("polaris-session", self.call("OpenSession", lease_ms=lease_ms).session))
        return self

    def malloc(self, size: int) -> pb.Location:
        return pb.Location(handle=self.call("Malloc", size=size).handle)

    def start_launch(self) -> grpc.Future:
        arguments = [*[pb.Argument(buffer=self.malloc(4096)) for _ in range(3)], pb.Argument(int_value=1024)]
        request = pb.RunKernelRequest(kernel="krnl_arrayAdd", arguments=arguments)
        return self.stub.RunKernel.future(request, metadata=self.metadata, timeout=PATIENCE)


class Daemon:
    def __init__(self, log: Path, flags: tuple[str, ...], launcher: tuple[str, ...]) -> None:
        self.log_file = log
        ports = [f"--{name}=127.0.0.1:0" for name in ("listen", "health_listen", "metrics_listen")]
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                [*launcher, POLARISD, "--device=emulated", "--emulated_memory=64MiB", *ports, *flags],
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        assert self.process.stdout
        with self.process.stdout as output:
            lines = "".join(output.readline() for _ in range(3))
        found = re.fullmatch(r"listening on (.*)\nhealth on (.*)\nmetrics on (.*)\n", lines)
        assert found, lines + self.log()
        self.address, self.health_address, self.metrics_address = found.groups()

    def log(self) -> str:
        return self.log_file.read_text()

    def stop(self) -> None:
        """It must exit cleanly, so a sanitizer's report fails the test."""
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(PATIENCE) == 0, self.log()

    def caller(self, tenant: str | None = None) -> Caller:
        return Caller(self.address, tenant)

    def health(self, service: str = "", address: str | None = None) -> bytes:
        with connect(address or self.health_address) as channel:
            request = bytes([10, len(service)]) + service.encode()
            return bytes(channel.unary_unary("/grpc.health.v1.Health/Check")(request, timeout=PATIENCE))

    def get(self, path: str) -> tuple[int, str]:
        with closing(http.client.HTTPConnection(self.metrics_address, timeout=PATIENCE)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def scrape(self) -> dict[Series, float]:
        samples = re.findall(r"^(\w+)(.*) (\S+)$", self.get("/metrics")[1], re.MULTILINE)
        series = {
            (name, frozenset(re.findall(r'(\w+)="(.*?)"', labels))): float(value) for name, labels, value in samples
        }
        assert len(series) == len(samples), "a series is there twice"
        return series

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series that have these labels."""
        values = [
            value
            for (each, has), value in self.scrape().items()
            if each == "polaris_" + name and has >= set(labels.items())
        ]
        assert values, f"there is no {name} with {labels}"
        return sum(values)


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, *flags: str, launcher: tuple[str, ...] = ()) -> Daemon:
        daemon = Daemon(self.folder / f"{time.monotonic_ns()}.log", flags, launcher)
        self.addCleanup(daemon.stop)
        return daemon

    def start_on_card(self) -> Daemon:
        """With real XRT, on a model card that says it is at 45 degrees and draws 25 W."""
        daemon = self.start("--device=xrt", launcher=("tests/operations/on_card",))
        eventually(lambda: "polaris_device_power_watts" in daemon.get("/metrics")[1])
        return daemon

    def start_reserved(self) -> Daemon:
        """One session has reserved its device for an hour, and two wait."""
        daemon = self.start()
        for _ in range(3):
            daemon.caller().open().call("Reserve", duration_ms=3_600_000, accept=True)
        eventually(lambda: daemon.metric("reservations_total") == 1)
        return daemon

    def start_with_tenants(self, *flags: str) -> Daemon:
        path = self.folder / "tenants"
        path.write_text(config(admin="administrator: true", alice='memory: "8MiB" weight: 3', bob="sessions: 1"))
        return self.start(f"--config={path}", *flags)

    def environment(self, daemons: list[Daemon], tenant: str | None = None) -> dict[str, str]:
        settings = {"POLARIS_SERVER": ",".join(each.address for each in daemons), "TERM": "xterm"}
        if tenant:
            (self.folder / tenant).write_text(tenant)
            settings["POLARIS_TOKEN_FILE"] = str(self.folder / tenant)
        return os.environ | settings

    def polarisctl(self, environment: dict[str, str], *words: str, status: int = 0) -> str:
        done = subprocess.run([POLARISCTL, *words], env=environment, capture_output=True, text=True, timeout=PATIENCE)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout + done.stderr

    @contextmanager
    def fails(self, code: str, text: str = "") -> Iterator[None]:
        with self.assertRaises(grpc.RpcError) as caught:
            yield
        self.assertEqual(caught.exception.code().name, code, caught.exception.details())
        self.assertIn(text, caught.exception.details())
