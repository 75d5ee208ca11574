"""ListSessions and EndSession, and polarisctl's commands for them."""

import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios

from harness import PATIENCE, POLARISCTL, Case, eventually
from polaris.v1 import accelerator_pb2 as pb


class Sessions(Case):
    def test_administrators_see_all_and_others_their_own(self) -> None:
        daemon = self.start_with_tenants()
        alice, bob = daemon.caller("alice").open(), daemon.caller("bob").open()
        alice.call("Memcpy", kind=pb.COPY_KIND_HOST_TO_DEVICE, destination=alice.malloc(100), size=5, data=b"hello")
        alice.start_launch().result()
        everyone = daemon.caller("admin").call("ListSessions")
        self.assertEqual(
            [(t.name, t.weight, t.sessions, t.HasField("memory_quota_bytes")) for t in everyone.tenants],
            [("admin", 1, 0, False), ("alice", 3, 1, True), ("bob", 1, 1, False)],
        )
        self.assertEqual(
            [
                (s.tenant, s.buffers, s.memory_bytes, s.commands, s.moved_bytes, s.busy_ns > 0)
                for s in everyone.sessions
            ],
            [("alice", 4, 100 + 3 * 4096, 6, 5, True), ("bob", 0, 0, 0, 0, False)],
        )
        lines = [f"session {each.id} of tenant {each.tenant} opened from {each.peer}\n" for each in everyone.sessions]
        eventually(lambda: all(line in daemon.log() for line in lines))
        own = bob.call("ListSessions")
        self.assertEqual([t.name for t in own.tenants] + [s.tenant for s in own.sessions], ["bob", "bob"])
        self.assertIn("past the limit of 1 sessions", bob.call("ListDevices").refusal)

    def test_only_an_administrator_ends_a_session_even_while_draining(self) -> None:
        daemon = self.start_with_tenants("--drain_timeout=1h")
        alice, bob = daemon.caller("alice").open(), daemon.caller("bob").open()
        alice.malloc(1 << 20)
        daemon.process.terminate()
        eventually(lambda: "draining:" in daemon.log())
        admin = self.environment([daemon], "admin")
        self.assertRegex(self.polarisctl(admin, "top"), r"(?s)draining.*\n +1 +alice .* 1 MiB .*\n +2 +bob ")
        refusal = self.polarisctl(self.environment([daemon], "bob"), "end-session", "1", status=1)
        self.assertIn("tenant bob is not one", refusal)
        self.polarisctl(admin, "end-session", "1")
        self.assertEqual(daemon.metric("tenant_memory_bytes"), 0)
        with self.fails("NOT_FOUND", "an administrator (tenant admin) ended it"):
            alice.malloc(1)
        bob.malloc(1)
        self.assertIn("no open session 1", self.polarisctl(admin, "end-session", "1", status=1))
        self.assertIn("by its number", self.polarisctl(admin, "end-session", "one", status=1))

    def test_in_a_pool_the_daemon_must_be_named(self) -> None:
        daemons = [self.start(), self.start()]
        for daemon in daemons:
            daemon.caller().open()
        pool = self.environment(daemons)
        self.assertIn("pass --daemon", self.polarisctl(pool, "end-session", "1", status=1))
        self.polarisctl(pool, "end-session", "1", f"--daemon={daemons[1].address}")
        self.assertEqual([daemon.metric("sessions") for daemon in daemons], [1, 0])
        # Session 1 is now on one daemon alone, but may not be the one that is meant.
        daemons[1].stop()
        self.assertIn("pass --daemon", self.polarisctl(pool, "end-session", "1", status=1))
        daemons[0].stop()
        self.assertIn("no daemon answers", self.polarisctl(pool, "top", status=1))

    def test_names_stay_text(self) -> None:
        environment = self.environment([self.start()])
        environment["POLARIS_SERVER"] += ",unix:absent\033[2J\u202e"
        shown = self.polarisctl(environment, "top", "--once")
        self.assertIn(r"\x1b[2J\xe2\x80\xae", shown)
        self.assertRegex(shown, r"\A[ -~\n]*\Z")


class Terminal(Case):
    def begin(self, environment: dict[str, str]) -> "subprocess.Popen[bytes]":
        self.outer, self.inner = os.openpty()
        self.addCleanup(os.close, self.outer)
        self.addCleanup(os.close, self.inner)
        self.output = ""
        self.modes = termios.tcgetattr(self.inner)
        self.resize(80, 24)
        # setsid makes it the program's own terminal, so that Ctrl-C and resizing reach it.
        top = subprocess.Popen(
            ["setsid", "--ctty", POLARISCTL, "top"], stdin=self.inner, stdout=self.inner, env=environment
        )
        self.addCleanup(top.wait)
        self.addCleanup(top.kill)
        return top

    def resize(self, columns: int, rows: int) -> None:
        self.rows = rows
        fcntl.ioctl(self.outer, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def read(self) -> str:
        while select.select([self.outer], [], [], 0)[0]:
            self.output += os.read(self.outer, 65536).decode("ascii")
        return self.output

    def screen(self) -> list[str]:
        """The latest picture, or nothing if it is not yet whole."""
        lines = re.split(r"\033\[\d+;1H", self.read().rpartition("\033[1;1H")[2])
        return [re.sub(r"\033\[\d*[Km]", "", line) for line in lines] if len(lines) == self.rows else []

    def await_text(self, pattern: str) -> None:
        eventually(lambda: re.search(pattern, "\n".join(self.screen())))

    def assert_restored(self) -> None:
        eventually(lambda: self.read().endswith("\033[?25h\033[?1049l"))
        self.assertEqual(termios.tcgetattr(self.inner), self.modes)

    def test_it_fits_the_terminal_and_outlives_a_daemon(self) -> None:
        daemons = [self.start(), self.start()]
        for _ in range(30):
            daemons[0].caller().open()
        top = self.begin(self.environment(daemons))
        self.await_text(r"\(20 more\)")
        self.assertLessEqual(max(map(len, self.screen())), 80)
        self.assertNotEqual(termios.tcgetattr(self.inner), self.modes)
        for columns, rows in ((1, 1), (45, 12), (160, 50)):
            self.resize(columns, rows)
            eventually(self.screen)
            self.assertLessEqual(max(map(len, self.screen())), columns)
        self.await_text(r"FROM(.*\n){30}.* 30 +default")
        daemons[0].stop()
        self.await_text(rf"{daemons[0].address} +- +- +\w.*\n{daemons[1].address} .* ok")
        os.write(self.outer, b"q")
        self.assertEqual(top.wait(PATIENCE), 0)
        self.assert_restored()

    def test_signals_restore_the_terminal(self) -> None:
        environment = self.environment([self.start()])
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            top = self.begin(environment)
            self.await_text("emulated:0")
            if ending == signal.SIGINT:
                os.write(self.outer, b"\x03")
            else:
                top.send_signal(ending)
            self.assertEqual(top.wait(PATIENCE), -ending)
            self.assert_restored()
