"""What /metrics says, and that the alerts, the dashboard and the manual speak of the same."""

import json
import re
from collections import defaultdict
from pathlib import Path

from harness import PATIENCE, Caller, Case, Daemon, eventually
from polaris.v1 import accelerator_pb2 as pb

# Prometheus adds these.
TARGET_LABELS = {"instance", "job"}
LABEL_LISTS = r"\b(?:by|without|on|ignoring) \((.*?)\)"


class Metrics(Case):
    def test_a_reservation_shows_who_holds_and_who_waits(self) -> None:
        daemon = self.start_reserved()
        self.assertAlmostEqual(daemon.metric("reservation_remaining_seconds", tenant="default"), 3500, delta=100)
        self.assertEqual(daemon.metric("reservation_waiters", tenant="default", device="emulated:0"), 2)

    def test_work_is_counted_for_its_tenant(self) -> None:
        daemon = self.start_with_tenants()
        alice = daemon.caller("alice").open()
        one, two = alice.malloc(1 << 20), alice.malloc(1 << 20)
        alice.call("Memcpy", kind=pb.COPY_KIND_HOST_TO_DEVICE, destination=one, size=100, data=bytes(100))
        alice.call("Memcpy2D", kind=pb.COPY_KIND_DEVICE_TO_HOST, source=one, width=3, height=5, source_pitch=8)
        alice.call("Memcpy", kind=pb.COPY_KIND_DEVICE_TO_DEVICE, source=one, destination=two, size=7)
        with self.fails("INVALID_ARGUMENT"):
            alice.call("Memcpy", kind=pb.COPY_KIND_DEVICE_TO_HOST, source=one, size=1 << 30)
        ran = alice.start_launch().result().device_ns
        # On a queue: one that works, one that fails, and one that is skipped.
        fills = [
            pb.Command(memset=pb.MemsetRequest(order=pb.Order(queue=1, sequence=i + 1), destination=one, size=size))
            for i, size in enumerate((1, 1 << 30, 1))
        ]
        list(alice.stub.Submit(iter([pb.SubmitRequest(commands=fills)]), metadata=alice.metadata, timeout=PATIENCE))

        counts: tuple[tuple[int, str, dict[str, str]], ...] = (
            (5, "commands_total", {"command": "malloc"}),
            (3, "commands_total", {"command": "memcpy"}),
            (3, "commands_total", {"command": "memset"}),
            (13, "commands_total", {}),
            (2, "command_errors_total", {"code": "INVALID_ARGUMENT"}),
            (1, "command_errors_total", {"code": "ABORTED"}),
            (100, "copied_bytes_total", {"direction": "to_device"}),
            (15, "copied_bytes_total", {"direction": "to_host"}),
            (7, "copied_bytes_total", {"direction": "on_device"}),
            (5, "tenant_buffers", {}),
            (8 << 20, "tenant_memory_quota_bytes", {}),
            (1, "sessions", {}),
        )
        for expected, name, labels in counts:
            self.assertEqual(daemon.metric(name, tenant="alice", **labels), expected, (name, labels))
        self.assertEqual(daemon.metric("commands_total", tenant="bob"), 0)
        self.assertEqual(daemon.metric("command_duration_seconds_count"), 10)
        self.assertEqual(daemon.metric("command_duration_seconds_bucket", le="+Inf"), 10)
        self.assertGreater(ran, 0)
        self.assertAlmostEqual(daemon.metric("tenant_busy_seconds_total", tenant="alice"), ran / 1e9, places=9)
        self.assertGreater(daemon.metric("kernel_busy_seconds_total", kernel="krnl_arrayAdd"), 0)
        self.assertGreaterEqual(daemon.metric("command_duration_seconds_sum", command="run_kernel"), ran / 1e9)
        held = ("tenant_memory_bytes", "bank_used_bytes", "host_memory_bytes")
        for name in held:
            self.assertGreater(daemon.metric(name), 2 << 20, name)
        alice.call("CloseSession")
        eventually(lambda: not any(daemon.metric(name) for name in held))
        self.assertEqual(daemon.metric("sessions_ended_total", tenant="alice", reason="closed"), 1)

    def test_the_session_quota_is_reached_when_no_more_would_open(self) -> None:
        self.assertEqual(self.start().metric("tenant_session_quota"), 2048)
        daemon = self.start_with_tenants()

        def quotas() -> list[float]:
            return [daemon.metric("tenant_session_quota", tenant=name) for name in ("admin", "alice", "bob")]

        self.assertEqual(quotas(), [1024, 1024, 1])
        bob = daemon.caller("bob").open()
        self.assertTrue(bob.call("ListDevices").refusal)
        self.assertEqual((daemon.metric("sessions", tenant="bob"), daemon.metric("sessions_refused_total")), (1, 0))
        # The daemon's own limit leaves alice one short of hers.
        for name, count in (("admin", 1024), ("alice", 1023)):
            caller = daemon.caller(name)
            for _ in range(count):
                caller.call("OpenSession", lease_ms=600_000)
            self.assertTrue(caller.call("ListDevices").refusal)
        self.assertEqual(quotas(), [1024, 1023, 1])

    def test_a_silent_session_is_counted_and_logged_as_expired(self) -> None:
        daemon = self.start("--session_grace=100ms")
        daemon.caller().open(lease_ms=0).channel.close()
        eventually(lambda: "session 1 of tenant default ended: its lease ran out" in daemon.log())
        self.assertEqual(daemon.metric("sessions_ended_total", reason="expired"), 1)

    def assert_logged_once(self, daemon: Daemon, pattern: str) -> None:
        eventually(lambda: re.search(f"polarisd {pattern}", daemon.log()))
        self.assertEqual(len(re.findall(f"polarisd {pattern}", daemon.log())), 1, daemon.log())

    def test_a_hang_and_a_loss_are_counted_shown_and_logged(self) -> None:
        daemon = self.start("--launch_timeout=100ms", "--log_level=warning")
        caller = daemon.caller().open()
        caller.call("InjectFault", fault=pb.InjectFaultRequest.FAULT_HANG)
        with self.fails("DEADLINE_EXCEEDED"):
            caller.start_launch().result()
        self.assertEqual((daemon.metric("hangs_total"), daemon.metric("hung_compute_units")), (1, 1))
        self.assertEqual(daemon.metric("command_errors_total", code="DEADLINE_EXCEEDED"), 1)
        self.assertIn("hung: krnl_arrayAdd", self.polarisctl(self.environment([daemon]), "top"))
        self.assert_logged_once(daemon, "error: emulated:0: krnl_arrayAdd did not end .* compute unit krnl_arrayAdd_1 ")

        caller.call("InjectFault", fault=pb.InjectFaultRequest.FAULT_RESET)
        eventually(lambda: "warning: emulated:0 works again" in daemon.log())
        self.assertEqual(daemon.metric("device_losses_total"), 1)
        self.assert_logged_once(
            daemon, "error: emulated:0 failed, and the buffers on it are lost: a reset was injected"
        )

    def test_a_card_shows_its_sensors(self) -> None:
        daemon = self.start_on_card()
        self.assertEqual((daemon.metric("device_temperature_celsius"), daemon.metric("device_power_watts")), (45, 25))
        self.assertRegex(self.polarisctl(self.environment([daemon]), "top"), "45 C +25 W +ok")

    def test_clients_add_no_series(self) -> None:
        daemon = self.start_with_tenants()
        before = daemon.scrape().keys()
        alice = daemon.caller("alice").open()
        alice.start_launch().result()
        with self.fails("UNIMPLEMENTED"):
            alice.call("RunKernel", kernel="made_up")
        with self.fails("UNAUTHENTICATED"):
            daemon.caller("made_up").open()
        self.assertEqual(daemon.scrape().keys(), before)

    def upload(self, daemon: Daemon, code: str) -> tuple[Caller, str]:
        """Packs the kernel `chosen`. Returns the session that has it, and its xclbin's name."""
        source, xclbin = self.folder / "chosen.c", self.folder / "chosen.xclbin"
        source.write_text(code)
        self.polarisctl(self.environment([daemon]), "pack", str(source), "--kernel=chosen", "-o", str(xclbin))
        caller = daemon.caller().open()
        pieces = iter([pb.UploadXclbinRequest(size=xclbin.stat().st_size, data=xclbin.read_bytes())])
        return caller, caller.stub.UploadXclbin(pieces, metadata=caller.metadata, timeout=PATIENCE).xclbin.name

    def test_a_label_is_escaped_once(self) -> None:
        self.upload(self.start("--allow_upload"), "void chosen(int* out) { *out = 1; }")
        (self.folder / "chosen.xclbin").rename(self.folder / 'a"b\\c.xclbin')
        daemon = self.start(f"--xclbin_dir={self.folder}")
        caller = daemon.caller().open()
        caller.call("RunKernel", kernel="chosen", arguments=[pb.Argument(buffer=caller.malloc(4))])
        self.assertIn(r'xclbin="a\"b\\c"', daemon.get("/metrics")[1])

    def test_an_upload_lends_no_name_to_a_label(self) -> None:
        daemon = self.start("--allow_upload")
        caller, name = self.upload(daemon, "void chosen(int* out) { *out = 1; }")
        caller.call("RunKernel", kernel="chosen", xclbin=name, arguments=[pb.Argument(buffer=caller.malloc(4))])
        self.assertNotRegex(daemon.get("/metrics")[1], f"chosen|{re.escape(name)}")
        self.assertEqual(daemon.metric("reprogrammings_total"), 1)
        self.assertEqual(daemon.metric("device_info", xclbin="(uploaded)"), 1)
        self.assertGreater(daemon.metric("kernel_busy_seconds_total", kernel="(uploaded)"), 0)
        self.assertEqual(daemon.metric("bank_size_bytes", tag="(uploaded)"), daemon.metric("bank_size_bytes"))
        self.assert_logged_once(daemon, rf"info: emulated:0 loaded xclbin {re.escape(name)} in \d")

        caller.call("InjectFault", fault=pb.InjectFaultRequest.FAULT_FAIL_LOAD)
        with self.fails("FAILED_PRECONDITION"):
            caller.start_launch().result()
        self.assertEqual(daemon.metric("reprogramming_failures_total"), 1)
        self.assert_logged_once(daemon, r"error: emulated:0 failed to load xclbin \S+: a failed load was injected")

    def test_a_packed_kernel_is_a_warning_if_it_crashes_or_overruns_but_not_if_its_session_ends(self) -> None:
        code = '#include <stdio.h>\nvoid chosen(volatile int* out) { *out = 1; puts("looping"); fflush(0); for (;;); }'
        daemon = self.start("--allow_upload", "--log_level=warning")
        caller, name = self.upload(daemon, code)
        with self.fails("INTERNAL"):
            caller.call("RunKernel", kernel="chosen", xclbin=name, arguments=[pb.Argument(null={})])
        request = pb.RunKernelRequest(kernel="chosen", xclbin=name, arguments=[pb.Argument(buffer=caller.malloc(4))])
        launch = caller.stub.RunKernel.future(request, metadata=caller.metadata, timeout=PATIENCE)
        eventually(lambda: "printed: looping" in daemon.log())
        caller.call("CloseSession")
        self.assertIsNotNone(launch.exception())
        # It needs the other xclbin, so the stopped launch has ended by then.
        daemon.caller().open().start_launch().result()
        self.assert_logged_once(daemon, "warning: emulated:0: chosen failed on chosen_1: ")

        daemon = self.start("--allow_upload", "--log_level=warning", "--launch_timeout=100ms")
        caller, name = self.upload(daemon, code)
        with self.fails("DEADLINE_EXCEEDED"):
            caller.call("RunKernel", kernel="chosen", xclbin=name, arguments=[pb.Argument(buffer=caller.malloc(4))])
        self.assert_logged_once(daemon, "warning: emulated:0: chosen did not end .* and was stopped")


class Names(Case):
    def setUp(self) -> None:
        super().setUp()
        self.labels: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for daemon in (self.start_with_tenants(), self.start_on_card(), self.start_reserved()):
            for name, labels in daemon.scrape():
                known = self.labels[name]
                for label, value in labels:
                    known[label].add(value)

    def check(self, query: str, mentioned: list[str]) -> None:
        """`mentioned` are labels that a legend or a summary takes from the result."""
        available = set(TARGET_LABELS)
        selectors = re.findall(r"\b(polaris_\w+|up)\b(\{.*?\})?", query)
        self.assertTrue(selectors, query)
        for name, matchers in selectors:
            self.assertTrue(name == "up" or name in self.labels, f"the daemon has no {name}: {query}")
            known = self.labels.get(name, {})
            available |= known.keys()
            for label, values in re.findall(r'(\w+)\s*[=!]~?\s*"(.*?)"', matchers):
                self.assertIn(label, TARGET_LABELS | known.keys(), query)
                if label not in TARGET_LABELS and not values.startswith("$"):
                    self.assertLessEqual(set(values.split("|")), known[label], query)
        self.assertLessEqual(set(re.findall(r"\w+", " ".join(re.findall(LABEL_LISTS, query)))), available, query)
        for kept in re.findall(r"\bby \((.*?)\)", query):
            available &= set(kept.split(", "))
        self.assertLessEqual(set(mentioned), available, query)
        # What is left must be PromQL's own, or a misspelt prefix would pass.
        rest = re.sub(rf"{LABEL_LISTS}|\{{.*?\}}|\[.*?\]|\bpolaris_\w+|\w+(?=\()", " ", query)
        self.assertLessEqual(set(re.findall(r"[A-Za-z_]\w*", rest)), {"up", "sum", "and", "or", "unless"}, query)

    def test_alerts_dashboard_and_manual_match_the_daemon(self) -> None:
        manual = Path("docs/reference/monitoring.md").read_text()
        alerts = Path("deploy/monitoring/alerts.yaml").read_text().split("- alert: ")[1:]
        self.assertTrue(alerts)
        for alert in alerts:
            (query,) = re.findall(r"expr: (?:>-)?(.*?)\n +(?:for|labels):", alert, re.DOTALL)
            self.check(query, re.findall(r"\$labels\.(\w+)", alert))
            self.assertIn(f"`{alert.split()[0]}`", manual)

        dashboard = json.loads(Path("deploy/monitoring/dashboard.json").read_text())
        targets = [target for panel in dashboard["panels"] for target in panel.get("targets", [])]
        self.assertTrue(targets)
        for target in targets:
            self.check(target["expr"], re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", "")))
        for variable in dashboard["templating"]["list"]:
            if variable["type"] == "query":
                ((query, label),) = re.findall(r"label_values\((.*), (\w+)\)", variable["query"])
                self.check(query, [label])

        families = {re.sub("_(bucket|count|sum)$", "", name) for name in self.labels if name.startswith("polaris_")}
        self.assertEqual(set(re.findall(r"`(polaris_\w+)`", manual)), families)
