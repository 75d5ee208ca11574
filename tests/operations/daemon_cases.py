"""Draining, probes, and files that are read again."""

import os
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness import NOT_SERVING, PATIENCE, POLARISD, SERVING, Case, Daemon, config, connect, eventually, host_and_port
from polaris.v1 import accelerator_pb2 as pb


def drain(daemon: Daemon) -> None:
    daemon.process.terminate()
    eventually(lambda: "draining:" in daemon.log())


class Drain(Case):
    def test_open_sessions_finish_and_reconnect_while_new_ones_are_refused(self) -> None:
        daemon = self.start("--drain_timeout=1h")
        first, second = daemon.caller().open(), daemon.caller().open()
        self.assertEqual(first.call("ListDevices").refusal, "")
        drain(daemon)
        for address in (daemon.address, daemon.health_address):
            self.assertEqual(daemon.health("", address), NOT_SERVING)
            self.assertEqual(daemon.health("polaris.v1.Accelerator", address), NOT_SERVING)
            self.assertEqual(daemon.health("liveness", address), SERVING)
        with self.fails("UNAVAILABLE", "draining"):
            daemon.caller().open()
        listing = daemon.caller().call("ListDevices")
        self.assertEqual(listing.sessions, 2)
        self.assertIn("draining", listing.refusal)
        self.assertEqual([daemon.metric(name) for name in ("ready", "draining", "sessions_refused_total")], [0, 1, 1])

        first.call("CloseSession")
        second.channel.close()
        again = daemon.caller()
        again.metadata = second.metadata
        again.start_launch().result()
        again.call("CloseSession")
        self.assertEqual(daemon.process.wait(PATIENCE), 0)
        self.assertIn("stopping: no session is open", daemon.log())

    def test_it_ends_when_its_time_does(self) -> None:
        daemon = self.start("--drain_timeout=200 MS")
        daemon.caller().open()
        daemon.process.terminate()
        self.assertEqual(daemon.process.wait(PATIENCE), 0)
        self.assertRegex(daemon.log(), "has passed\n.*session 1 of tenant default ended: the daemon is stopping")

    def test_a_second_signal_ends_it(self) -> None:
        for second in (signal.SIGTERM, signal.SIGINT):
            daemon = self.start("--drain_timeout=1h")
            daemon.caller().open()
            drain(daemon)
            daemon.process.send_signal(second)
            self.assertEqual(daemon.process.wait(PATIENCE), 0)

    def test_sigint_and_a_timeout_of_zero_do_not_drain(self) -> None:
        for timeout, stop in (("1h", signal.SIGINT), ("0s", signal.SIGTERM)):
            daemon = self.start(f"--drain_timeout={timeout}")
            daemon.caller().open()
            daemon.process.send_signal(stop)
            self.assertEqual(daemon.process.wait(PATIENCE), 0)
            self.assertNotIn("draining", daemon.log())


class Ports(Case):
    def test_liveness_holds_while_a_kernel_hangs_and_no_device_works(self) -> None:
        daemon = self.start()
        caller = daemon.caller().open()
        caller.call("InjectFault", fault=pb.InjectFaultRequest.FAULT_HANG)
        launch = caller.start_launch()
        eventually(lambda: caller.call("ListDevices").devices[0].running_launches == 1)
        self.assertEqual((daemon.health(), daemon.health("liveness")), (SERVING, SERVING))
        caller.call("InjectFault", fault=pb.InjectFaultRequest.FAULT_UNPLUG)
        self.assertIsNotNone(launch.exception())
        eventually(lambda: daemon.health() == NOT_SERVING)
        self.assertEqual(daemon.health("liveness"), SERVING)
        eventually(lambda: (daemon.metric("device_up"), daemon.metric("device_losses_total")) == (0, 1))

    def test_a_log_that_nobody_reads_stops_nothing_and_its_losses_are_counted(self) -> None:
        os.mkfifo(self.folder / "log")
        self.addCleanup(os.close, os.open(self.folder / "log", os.O_RDONLY | os.O_NONBLOCK))
        folder = self.folder / "xclbins"
        folder.mkdir()
        # Each gets a long line at each reading, which soon fills the pipe and the daemon's queue.
        for number in range(2000):
            (folder / f"{number:0240}.txtpb").touch()
        daemon = Daemon(self.folder / "log", (f"--xclbin_dir={folder}",), ())
        self.addCleanup(daemon.stop)

        def has_dropped_lines() -> bool:
            daemon.process.send_signal(signal.SIGHUP)
            return daemon.metric("log_dropped_lines_total") > 0

        eventually(has_dropped_lines)
        daemon.caller().open().start_launch().result()
        self.assertEqual((daemon.health(), daemon.health("liveness")), (SERVING, SERVING))

    def test_the_health_port_serves_nothing_else(self) -> None:
        daemon = self.start()
        with connect(daemon.health_address) as channel, self.fails("UNIMPLEMENTED"):
            channel.unary_unary("/polaris.v1.Accelerator/OpenSession")(b"", timeout=PATIENCE)

    def test_silent_crowds_stop_neither_probes_nor_clients(self) -> None:
        daemon = self.start("--allow_core_dumps")  # Or only root could list its descriptors.
        descriptors = Path(f"/proc/{daemon.process.pid}/fd")
        before = len(os.listdir(descriptors))
        with ExitStack() as crowd:
            for address in [daemon.health_address] * 700 + [daemon.metrics_address] * 150:
                crowd.enter_context(socket.create_connection(host_and_port(address)))
            self.assertEqual(daemon.health("liveness"), SERVING)
            eventually(lambda: "past the limit of" in daemon.log())
            # 256 connections of two descriptors and about 32 of one, and a few for the probe.
            eventually(lambda: len(os.listdir(descriptors)) <= before + 2 * 256 + 32 + 8)
            daemon.caller().open().malloc(1)
        self.assertEqual(daemon.metric("ready"), 1)

    def test_the_metrics_port_serves_no_files_and_outlasts_silence(self) -> None:
        daemon = self.start()
        for _ in range(8):
            self.enterContext(socket.create_connection(host_and_port(daemon.metrics_address)))
        self.assertEqual(daemon.get("/metrics")[0], 200)
        self.assertEqual(daemon.get("/docs/monitoring.md")[0], 404)

    def test_bad_flags_are_named(self) -> None:
        taken = self.start().address
        for flag, cause in (
            ("--health_listen=7411", "is not HOST:PORT"),
            ("--metrics_listen=localhost", "is not HOST:PORT"),
            ("--metrics_listen=unix:socket", "is not HOST:PORT"),
            ("--metrics_listen=[::1]:0", "is not IPv4"),
            (f"--health_listen={taken}", "already in use"),
            (f"--metrics_listen={taken}", "already in use"),
            ("--drain_timeout=-1s", "with a unit"),
            ("--drain_timeout=20", "with a unit"),
        ):
            words = [POLARISD, "--device=emulated", "--listen=127.0.0.1:0", flag]
            done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE)
            self.assertEqual((done.returncode, done.stdout), (1, ""), done.stderr)
            self.assertRegex(done.stderr, f"{flag.split('=')[0]}: .*{cause}")


class Rereading(Case):
    def publish(self, version: str, files: dict[str, str]) -> Path:
        """Updates a volume as the kubelet does."""
        volume = self.folder / "volume"
        (volume / version).mkdir(parents=True)
        for name, text in files.items():
            (volume / version / name).write_text(text)
        (volume / "..next").symlink_to(version)
        (volume / "..next").rename(volume / "..data")
        for name in files:
            if not (volume / name).is_symlink():
                (volume / name).symlink_to(f"..data/{name}")
        return volume

    def test_a_swapped_volume_needs_no_signal(self) -> None:
        volume = self.publish("..1", {"tenants": config(alice="")})
        daemon = self.start(f"--config={volume}/tenants", f"--xclbin_dir={volume}")
        alice = daemon.caller("alice").open()
        self.publish("..2", {"tenants": config(bob=""), "late.xclbin": "junk"})
        eventually(lambda: "ended: the operator revoked" in daemon.log() and "late.xclbin is not" in daemon.log())
        daemon.caller("bob").open()
        with self.fails("UNAUTHENTICATED"):
            alice.malloc(1)

    def test_a_config_that_is_written_in_place_waits_for_sighup(self) -> None:
        daemon = self.start_with_tenants()
        bob = daemon.caller("bob").open()
        (self.folder / "tenants").write_text(config(admin=""))
        eventually(lambda: "changed in place" in daemon.log())
        bob.malloc(1)
        for text, good in (("nonsense", 0), (config(bob=""), 1)):
            (self.folder / "tenants").write_text(text)
            daemon.process.send_signal(signal.SIGHUP)
            eventually(lambda: daemon.metric("config_ok") == good)  # noqa: B023
            bob.malloc(1)
