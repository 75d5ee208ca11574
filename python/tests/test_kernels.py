import asyncio
import inspect
import pydoc
import threading

import numpy as np
import polarisd
import pytest

PAIR = np.dtype([("first", "i4"), ("second", "f4")])


def test_plain_numbers_records_and_keywords_reach_the_kernel(device, program):
    out = device.zeros(6)
    program.store(out, -3, 1 << 63, wide=5 << 64, flag=np.True_, pair=np.array((4, 0.5), PAIR))
    assert out.get().tolist() == [-3, 1 << 63, 1, 4, 0.5, 5]
    program.store(out, np.int64(2), np.uint8(1), False, np.array((9, 1), PAIR).tobytes(), 7)
    assert out.get().tolist() == [2, 1, 0, 9, 1, 0]

    values = device.to_device([1, 2, 3], np.float32)
    program.scale(values[1:], 2, 2)
    program.scale(values, by=0.5, count=1)
    assert values.get().tolist() == [0.5, 4, 6]


def test_names_that_are_keywords_get_an_underscore(device, program):
    out = device.zeros(1, np.int32)
    program.pass_(in_=None, out=out)
    assert out.get().tolist() == [-1]


def test_an_error_names_the_argument(device, program):
    values = device.zeros(4, np.float32)
    for kind, text, call in [
        (TypeError, r"\(count\) is missing", lambda: program.scale(values, 1)),
        (TypeError, r"\(by\) is given twice", lambda: program.scale(values, 1, 1, by=2)),
        (TypeError, "no argument 'n'", lambda: program.scale(values, 1, n=2)),
        (TypeError, "takes 3 arguments", lambda: program.scale(values, 1, 1, 1)),
        (TypeError, r"\(values\) must be a DeviceArray", lambda: program.scale(np.ones(4), 1, 1)),
        (TypeError, r"\(values\) is float\*.* float64", lambda: program.scale(device.zeros(4), 1, 1)),
        (TypeError, r"\(by\) must be a number", lambda: program.scale(values, "2", 1)),
        (TypeError, r"\(count\) must be a number", lambda: program.scale(values, 1, values)),
        (ValueError, r"\(count\)", lambda: program.scale(values, 1, 1.5)),
        (ValueError, r"\(count\)", lambda: program.scale(values, 1, 1 << 40)),
        (ValueError, r"\(count\) cannot hold", lambda: program.scale(values, 1, 1 << 70)),
        (ValueError, r"\(pair\)", lambda: program.store(None, 0, 0, 0, b"abc", 0)),
        (polarisd.DeviceError, r"\(values\)", lambda: program.scale(values, 2, 100_000)),
        (AttributeError, "no kernel 'shift'; it has .*scale", lambda: program.shift),
    ]:
        with pytest.raises(kind, match=text):
            call()
    with polarisd.emulated() as other, pytest.raises(ValueError, match=r"\(values\) is on another device"):
        program.scale(other.zeros(4, np.float32), 1, 1)


def test_help_shows_the_signature(program):
    assert list(inspect.signature(program.scale).parameters) == ["values", "by", "count"]
    shown = pydoc.plain(pydoc.render_doc(program.scale)).replace("'", "")
    assert "scale(values: float*, by: float, count: int)" in shown
    assert "scale" in dir(program)


def test_an_event_is_waited_for_and_has_its_timing(program):
    event = program.nap.on("nap_2").start(300)
    with pytest.raises(TimeoutError):
        event.wait(timeout=0)
    assert not event.done
    assert event.timing.compute_unit == "nap_2"
    assert event.timing.on_device >= 0.3
    assert event.done


def test_events_are_awaited_while_the_loop_runs(device, program):
    flag = device.zeros(1 << 16, np.int32)

    async def wait():
        with device.queue():
            await asyncio.gather(program.wait_for_flag.start(flag), *(program.nap.start(0) for _ in range(500)))
            with pytest.raises(ValueError, match="count"):
                await program.scale.start(None, 1, 0.5)

    async def release():
        await asyncio.sleep(0.1)
        await flag[0].set_async(1)

    async def both():
        await asyncio.wait_for(asyncio.gather(wait(), release()), 60)

    asyncio.run(both())


def test_a_wait_releases_the_gil(device, program):
    flag = device.zeros(1 << 16, np.int32)
    with device.queue():
        releaser = threading.Timer(0.1, flag[0].set, [1])
        releaser.start()
        program.wait_for_flag(flag)
    releaser.join()


def test_a_queue_waits_for_another(device, program):
    values = device.to_device([1], np.float32)
    first, second = device.queue(), device.queue()
    with first:
        program.nap.start(100)
        second.wait_for(program.scale.start(values, 3, 1))
    with second:
        assert values.get().tolist() == [3]


def test_a_failure_that_nobody_waits_for_is_raised_once(xclbin):
    with pytest.raises(ValueError, match="count"), polarisd.emulated() as device:
        program = device.load(xclbin.read_bytes())
        values = device.to_device([1], np.float32)
        program.scale.start(values, 2, 0.5)
        with pytest.raises(ValueError, match="an earlier queued command failed"):
            values.get()
        assert values.get().tolist() == [1]
        with device.queue():
            program.scale.start(values, 2, 0.5)


def test_many_threads_and_long_queues_lose_no_launch(device):
    one, total = device.to_device([1], np.int32), device.zeros(1, np.int32)

    def add():
        for _ in range(8000):
            device.kernels.krnl_arrayAdd.start(one, total, total, 1)

    threads = [threading.Thread(target=add) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert total.get().tolist() == [24000]


def test_registers_and_addresses_work_on_a_private_device(device, program):
    count = device.zeros(2, np.int32)
    program.bump(count[1:].address())
    registers = program.bump.registers
    registers.write(0x10, count.address() & 0xFFFFFFFF)
    registers.write(0x14, count.address() >> 32)
    for offset in (0x4, 0x8):
        registers.write_async(offset, 1)
    assert not registers.wait_for_interrupt(0.01)
    registers.write(0, 1)
    assert registers.wait_for_interrupt(30)
    assert registers.read(0) & 2
    assert count.get().tolist() == [1, 1]
    with pytest.raises(ValueError, match="32 bits"):
        registers.write(0x10, 1 << 32)


def test_pack_takes_files_and_opencl_and_explains_a_failure(device, tmp_path):
    (tmp_path / "seven.cpp").write_text("static void help() {}\nvoid seven(int* out) { help(); *out = VALUE; }")
    out = device.zeros(1, np.int32)
    device.load(polarisd.pack(tmp_path / "seven.cpp", define={"VALUE": 7})).seven(out)
    device.load(polarisd.pack("kernel void twice(global int* x) { *x *= 2; }", "twice")).twice(out)
    assert out.get().tolist() == [14]
    with pytest.raises(polarisd.PackError, match=r"source1.cpp:1:.*missing"):
        polarisd.pack("void broken(int* out) { *out = missing; }")
    with pytest.raises(polarisd.PackError, match="absent.cpp"):
        polarisd.pack("absent.cpp")


def test_tables_keep_names_as_text(device, xclbin, tmp_path):
    path = tmp_path / "<script>.xclbin"
    path.write_bytes(xclbin.read_bytes())
    shown = device.load(path)._repr_html_()
    assert "&lt;script&gt;" in shown
    assert "scale(float* values, float by, int count)" in shown
    assert "krnl_arrayAdd" in device._repr_html_()
