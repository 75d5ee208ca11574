"""Shared daemons, signals, forks and exits."""

import os
import pty
import signal
import time

import numpy as np
import polarisd
import pytest


def finish(process):
    output = process.communicate(timeout=60)[0]
    return process.returncode, output


def interrupt_when_ready(process):
    assert process.stdout.readline() == "ready\n"
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    return finish(process)


@pytest.mark.parametrize(
    "wait",
    [
        "nap(3_600_000)",
        "nap.start(3_600_000); a.get()",
        "nap.start(3_600_000); device.close()",
        "nap.start(3_600_000); nap.on('nap_2').registers.read(0)",
        "nap.on('nap_1').registers.wait_for_interrupt()",
        "[nap.start(3_600_000) for _ in range(1_000_000)]",
        "import asyncio; asyncio.run(asyncio.wait_for(nap.start(3_600_000), 3600))",
    ],
)
def test_ctrl_c_ends_any_wait_and_then_the_program(start_python, wait):
    setup = "device = polarisd.emulated(); nap = device.load(XCLBIN).nap; a = device.zeros(1 << 20); print('ready')"
    status, output = interrupt_when_ready(start_python(f"{setup}; {wait}"))
    assert (status, output.splitlines()[-1]) == (-signal.SIGINT, "KeyboardInterrupt")


@pytest.mark.parametrize(
    "wait", ["device.zeros(1)", "a.get()", "device.load(XCLBIN)", "polarisd.open(server)", "device.close()"]
)
def test_ctrl_c_ends_a_wait_for_a_frozen_daemon(start_python, daemon, wait):
    script = f"""
        import os, pathlib, signal
        server = {daemon.address!r}
        with polarisd.open(server, lease="1h") as device:
            a = device.zeros(1 << 22)
            os.kill({daemon.pid}, signal.SIGSTOP)
            threads = pathlib.Path("/proc/{daemon.pid}/task")
            while any(") T " not in each.read_text() for each in threads.glob("*/stat")):
                pass
            print("ready")
            {wait}
    """
    status, output = interrupt_when_ready(start_python(script))
    assert (status, output.splitlines()[-1]) == (-signal.SIGINT, "KeyboardInterrupt")


def test_ctrl_c_ends_the_closing_of_a_session_with_nothing_to_free(start_python, daemon):
    script = f"""
        import os, signal, time
        device = polarisd.open({daemon.address!r}, lease="1h")
        os.kill({daemon.pid}, signal.SIGSTOP)
        time.sleep(0.2)
        print("ready")
        device.close()
    """
    status, output = interrupt_when_ready(start_python(script))
    assert (status, output.splitlines()[-1]) == (-signal.SIGINT, "KeyboardInterrupt")


def test_a_device_works_on_after_ctrl_c(start_python):
    script = """
        with polarisd.emulated() as device:
            nap = device.load(XCLBIN).nap
            try:
                print("ready")
                nap(1500)
            except KeyboardInterrupt:
                print(device.to_device([5]).get())
    """
    assert interrupt_when_ready(start_python(script)) == (0, "[5]\n")


def test_a_program_that_closes_nothing_exits_quietly_after_its_commands(start_python, tmp_path):
    script = f"""
        device = polarisd.emulated()
        device.load(XCLBIN).nap.start(300)
        device.to_device(b"kept").get_async(np.memmap({str(tmp_path / "out")!r}, np.uint8, "w+", shape=4))
    """
    assert finish(start_python(script)) == (0, "")
    assert (tmp_path / "out").read_bytes() == b"kept"


def test_a_forked_child_is_told_of_spawn_and_harms_nothing(start_python):
    script = """
        import os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        with polarisd.emulated() as device:
            a = device.to_device([3])
            if os.fork() == 0:
                for use in (a.get, polarisd.emulated, lambda: device.zeros(1)):
                    try:
                        use()
                    except polarisd.ForkError as error:
                        print("spawn" in str(error))
                sys.exit()
            os.wait()
            print(a.get())
    """
    assert finish(start_python(script)) == (0, "True\nTrue\nTrue\n[3]\n")


def test_it_works_beside_grpc(start_python, daemon):
    script = f"""
        import grpc
        with grpc.insecure_channel({daemon.address!r}) as channel, polarisd.open({daemon.address!r}) as device:
            ask = channel.unary_unary("/grpc.health.v1.Health/Check")
            print(ask(b""), device.to_device([1]).get(), ask(b""))
    """
    assert finish(start_python(script)) == (0, "b'\\x08\\x01' [1] b'\\x08\\x01'\n")


def test_a_private_daemon_ignores_and_keeps_the_environment(daemon, monkeypatch):
    monkeypatch.setenv("POLARIS_SERVER", daemon.address)
    monkeypatch.setenv("POLARIS_TLS_CA", "absent.crt")
    with polarisd.emulated() as private:
        monkeypatch.delenv("POLARIS_TLS_CA")
        with polarisd.open() as shared:
            assert (private.info.own, shared.info.own, shared.info.server) == (True, False, daemon.address)


def test_closing_frees_the_session_at_once(daemon):
    with polarisd.open(daemon.address, lease="1h") as device:
        kept = device.zeros(1 << 20)
        assert polarisd.devices(daemon.address)[0].banks[0].used == kept.nbytes
    assert polarisd.devices(daemon.address)[0].banks[0].used == 0


def test_a_lost_daemon_has_typed_errors(daemon):
    with polarisd.open(daemon.address) as device:
        kept = device.zeros(4)
        daemon.kill()
        with pytest.raises(polarisd.SessionLostError):
            kept.get()
    with pytest.raises(polarisd.UnavailableError, match="no daemon answers"):
        polarisd.open(daemon.address)


def test_a_reservation_is_waited_for_given_up_and_given_back(daemon, xclbin, start_python):
    with polarisd.open(daemon.address) as shared, pytest.raises(polarisd.FailedPreconditionError, match="--reserve"):
        shared.load(xclbin).bump.registers.read(0)
    with polarisd.reserve("1 h 30 min", server=daemon.address) as card:
        assert 5000 < card.refresh().reserved_seconds <= 5400
        assert card.load(xclbin).bump.registers.read(0) == 4
        assert "reserved by default" in polarisd.devices(daemon.address)._repr_html_()
        with polarisd.open(daemon.address, reservation=card.reservation) as same:
            assert same.info.own
        with pytest.raises(polarisd.DeadlineExceededError):
            polarisd.reserve(60, wait=0, server=daemon.address)
        waiter = start_python(f"polarisd.reserve(60, server={daemon.address!r})")
        assert "number 1 in line" in waiter.stdout.readline()
        waiter.send_signal(signal.SIGINT)
        assert finish(waiter)[0] == -signal.SIGINT
    polarisd.reserve(60, wait=30, server=daemon.address).close()


def test_a_long_transfer_shows_progress_on_a_terminal_only(start_python):
    script = """
        with polarisd.emulated() as device:
            a = device.zeros(40 << 20, np.uint8)
            device.load(XCLBIN).nap.start(1100)
            a.get()
    """
    reader, terminal = pty.openpty()
    assert finish(start_python(script, stderr=terminal)) == (0, "")
    assert b"From the device: 40 MiB of 40 MiB" in os.read(reader, 4096)
    os.close(reader)
    os.close(terminal)
    assert finish(start_python(script)) == (0, "")


def test_the_fixture_uses_the_daemon_that_is_named(daemon, monkeypatch, request):
    monkeypatch.setenv("POLARIS_SERVER", daemon.address)
    device = request.getfixturevalue("polarisd_device")
    assert device.info.server == daemon.address
    assert np.array_equal(device.to_device([1, 2]).get(), [1, 2])
    device.close()
