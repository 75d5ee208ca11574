import array
import ctypes
import gc
import pickle
import time
import tracemalloc
import weakref

import numpy as np
import polarisd
import pytest

RECORD = np.dtype([("id", ">i4"), ("weights", ">f8", (2,)), ("name", "S3")])
GRID = np.arange(24, dtype=np.int16).reshape(2, 3, 4)


def used(device):
    return sum(bank.used for bank in device.refresh().banks)


@pytest.mark.parametrize(
    "host",
    [
        GRID,
        GRID.T,
        GRID[::-1, :, ::2],
        GRID.astype(">i2"),
        np.broadcast_to(np.float32(2), (3, 5)),
        np.array([(1, (0.5, 2), b"ab"), (2, (3, 4), b"xyz")], RECORD),
        np.array([(1, (0.5, 2), b"ab")], RECORD)[["id", "name"]],
        np.zeros((0, 3)),
        np.array(7.5),
        np.float16(3),
        np.array([True, False]),
        np.array(["2026-01-01"], "datetime64[s]"),
        np.array([1 + 2j], ">c16"),
        np.frombuffer(b"\0" + bytes(range(8)), np.int32, offset=1),
    ],
)
def test_any_array_goes_up_and_comes_back(device, host):
    sent = device.to_device(host)
    assert (sent.shape, sent.nbytes, sent.dtype.isnative) == (host.shape, host.nbytes, True)
    assert np.array_equal(sent.get(), host)


def test_kernels_see_c_order_and_native_bytes(device):
    sent = device.to_device(GRID.astype(">i4").T)
    device.kernels.krnl_arrayAdd(sent, sent, sent, sent.size)
    assert sent.reshape(-1).get().tolist() == (2 * GRID.T).ravel().tolist()


class OnlyDlpack:
    def __init__(self, host, kind=1):
        self.host, self.kind = host, kind

    def __dlpack__(self, **options):
        return self.host.__dlpack__(**options)

    def __dlpack_device__(self):
        return (self.kind, 0)


def test_buffers_go_up(device):
    for source in (b"\1\2", bytearray([1, 2]), array.array("f", [1, 2]), (ctypes.c_int * 2)(1, 2), [1, 2]):
        assert device.to_device(source).get().tolist() == [1, 2]
    assert device.to_device(memoryview(b"\1\0\2")[::2]).get().tolist() == [1, 2]
    with pytest.raises(TypeError, match="Python objects"):
        device.to_device([object()])


@pytest.mark.skipif(not hasattr(np, "from_dlpack"), reason="NumPy is older than 1.23")
def test_dlpack_goes_up_from_the_cpu_only(device):
    assert np.array_equal(device.to_device(OnlyDlpack(GRID.T)).get(), GRID.T)
    with pytest.raises(TypeError, match="not in the CPU's memory"):
        device.to_device(OnlyDlpack(GRID, kind=2))


def test_random_views_match_numpy(device):
    random = np.random.default_rng(1)
    model = np.zeros((5, 4, 3), np.int32)
    whole = device.to_device(model)
    for _ in range(300):
        key = tuple(int(random.integers(-length, length)) for length in model.shape[: random.integers(0, 3)])
        key += (slice(*(int(each) for each in random.integers(-6, 7, 2))),)
        values = random.integers(0, 1000, model[key].shape, np.int32)
        model[key] = values
        whole[key].set(values)
        assert np.array_equal(whole[key].get(), values)
        assert np.array_equal(whole.get(), model)
    for key in (slice(None, None, 2), (slice(1, 2), 0), [0], None, 5, (0, 0, 0, 0)):
        with pytest.raises(IndexError):
            whole[key]


def test_get_fills_any_fitting_output(device):
    sent = device.to_device(GRID)
    for out in (np.empty_like(GRID), np.empty((4, 3, 2), np.int16).T, np.empty(GRID.shape, ">i2")):
        assert sent.get(out=out) is out
        assert np.array_equal(out, GRID)
    for out in (np.empty(24, np.int16), np.empty(GRID.shape, np.uint16), np.broadcast_to(np.int16(0), GRID.shape)):
        with pytest.raises(polarisd.InvalidArgumentError, match="`out`"):
            sent.get(out=out)


def test_set_converts_only_pythons_own_values(device):
    target = device.zeros(2, np.float32)
    target.set([1, 2])
    with pytest.raises(ValueError, match="dtype float64"):
        target.set(np.ones(2))
    assert target.get().tolist() == [1, 2]
    assert target.view(np.uint8).shape == (8,)
    target.clear()
    assert target.get().tolist() == [0, 0]


def test_arrays_are_copied_within_and_between_devices(device):
    sent = device.to_device(np.arange(10_000_000, dtype=np.int32))
    with polarisd.emulated() as other:
        assert np.array_equal(other.to_device(sent.copy()).get(), np.arange(10_000_000))


def test_nothing_is_transferred_implicitly(device):
    sent = device.zeros(3)
    for use in (np.asarray, bool, np.sum, lambda x: np.ones(3) + x, lambda x: x.__setitem__(0, 1)):
        with pytest.raises(TypeError):
            use(sent)
    with pytest.raises(TypeError, match="spawn"):
        pickle.dumps(sent)


def test_contiguous_data_is_not_copied_on_the_way(device):
    host = np.arange(50 << 18, dtype=np.int32)
    back = np.empty_like(host)
    tracemalloc.start()
    device.to_device(host).get(out=back)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20
    assert np.array_equal(back, host)


def test_a_source_lives_until_it_has_been_copied(device, program):
    flag = device.zeros(1 << 16, np.int32)
    target = device.zeros(1 << 22, np.int32)
    with device.queue() as queue:
        program.wait_for_flag.start(flag)
        host = np.full(target.shape, 7, np.int32)
        alive = weakref.ref(host)
        target.set_async(host)
    del host
    gc.collect()
    assert alive() is not None
    flag[0].set(1)
    queue.synchronize()
    assert (target.get() == 7).all()
    queue.synchronize()
    assert alive() is None


def test_memory_goes_with_the_last_view_and_without_waiting(device, program):
    flag = device.zeros(1 << 16, np.int32)
    before = used(device)
    part = device.zeros(1 << 22, np.int32)[5:]
    assert used(device) == before + (16 << 20)
    with device.queue():
        program.wait_for_flag.start(flag)
        done = getattr(program, "pass").start(None, part)
    # This would never return if it waited for the launch.
    del part
    flag[0].set(1)
    done.wait()
    deadline = time.monotonic() + 30
    while used(device) > before + (1 << 20):
        assert time.monotonic() < deadline


def test_misuse_has_typed_errors():
    with polarisd.emulated(memory="16MiB") as device:
        with pytest.raises(polarisd.ResourceExhaustedError):
            device.zeros(1 << 30, np.uint8)
        for shape in (-1, (1 << 40, 1 << 40)):
            with pytest.raises(ValueError, match="shape"):
                device.zeros(shape)
        freed, kept = device.zeros(4), device.zeros(4)
        freed.free()
        with pytest.raises(ValueError, match="freed"):
            freed[1:].get()
    for use in (kept.get, lambda: device.zeros(1), device.queue, device.synchronize):
        with pytest.raises(polarisd.FailedPreconditionError, match="closed"):
            use()
