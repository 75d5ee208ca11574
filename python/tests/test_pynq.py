import asyncio

import numpy as np
import polarisd
import pytest
from polarisd import pynq

DESIGN = """
#include <hls_stream.h>
extern "C" {
void add(const int* a, const int* b, int* sum, int count) { for (int i = 0; i < count; ++i) sum[i] = a[i] + b[i]; }
void feed(const unsigned char* in, hls::stream<int>& out, int n) { for (int i = 0; i < n; ++i) out.write(in[i]); }
void drain(hls::stream<int>& in, int* out, int count) { for (int i = 0; i < count; ++i) out[i] = 2 * in.read(); }
}
"""
LINKS = """
[connectivity]
nk=feed:1:idma0
nk=drain:1:odma0
sp=add_1.sum:DDR[1]
stream_connect=idma0.out:odma0.in
"""


@pytest.fixture(scope="module")
def design(tmp_path_factory):
    path = tmp_path_factory.mktemp("design") / "design.xclbin"
    polarisd.pack(DESIGN, config=LINKS, output=path)
    return str(path)


@pytest.fixture
def overlay(design):
    loaded = pynq.Overlay(design)
    yield loaded
    pynq.Device.active_device = None
    loaded.device.close()


def filled(values, **options):
    buffer = pynq.allocate(np.shape(values), "i4", **options)
    buffer[:] = values
    buffer.flush()
    return buffer


def test_bytes_move_only_in_syncs(overlay):
    a, total = filled([1, 2]), pynq.allocate(2, "i4", target=overlay.bank1)
    a[:] = 100
    overlay.add_1.call(a, a, total, count=np.prod(a.shape))
    assert total.tolist() == [0, 0]
    total.invalidate()
    assert total.tolist() == [2, 4]
    assert (overlay.DDR1.mem_used, overlay.bank1.num_buffers) == (4096, 1)
    del total
    assert overlay.bank1.mem_used == 0


def test_a_view_syncs_and_passes_only_its_own_elements(overlay):
    grid = filled(np.zeros((3, 4)))
    grid[:] = np.arange(12).reshape(3, 4)
    grid[1].sync_to_device()
    grid[::-1, 0].sync_to_device()
    overlay.add_1.call(grid[1], grid[1], grid[2, 1:], 3)
    grid[:] = -1
    grid[:, 1::2].sync_from_device()
    assert grid.tolist() == [[-1, 0, -1, 0], [-1, 5, -1, 7], [-1, 8, -1, 12]]
    grid.T.sync_from_device()
    assert grid.tolist() == [[0, 0, 0, 0], [4, 5, 6, 7], [8, 8, 10, 12]]
    for copy in (grid.copy(), grid + 1, np.empty_like(grid), grid[[0]]):
        with pytest.raises(ValueError, match="copy of a buffer"):
            copy.flush()


def test_a_driver_can_subclass_the_overlay_and_start_units_that_a_stream_joins(design, overlay):
    from polarisd.pynq.pl_server.device import Device
    from polarisd.pynq.ps import Clocks  # noqa: F401

    class Driver(pynq.Overlay):
        def __init__(self):
            super().__init__(design, download=True, device=Device.active_device)
            self.source = pynq.allocate(shape=(5000,), dtype=np.uint8, cacheable=False, target=self.device)
            self.result = pynq.allocate(shape=(5000,), dtype=np.int32, target=self.device)

    driver = Driver()
    for value in (3, 4):
        np.copyto(driver.source, np.uint8(value))
        driver.source.flush()
        driver.idma0.start(driver.source, 5000)
        driver.odma0.start(driver.result, 5000).wait()
        driver.result.invalidate()
        assert (driver.result == 2 * value).all()
    driver.free()


def test_a_launch_waits_for_others_and_can_be_awaited(overlay):
    source, middle = pynq.allocate(3, np.uint8), filled([0, 0, 0])
    source[:] = 5
    source.flush()
    drained = overlay.odma0.start(middle, 3)
    added = overlay.add_1.start(middle, middle, middle, 3, waitfor=(drained, None))
    assert not added.done
    overlay.idma0.start(source, 3)
    asyncio.run(added.wait_async())
    middle.invalidate()
    assert middle.tolist() == [20, 20, 20]


def test_a_failure_that_nobody_waited_for_fails_the_units_next_start(overlay):
    failed = overlay.add_1.start(None, None, None, 0.5)
    while not failed.done:
        pass
    with pytest.raises(ValueError, match="count"):
        overlay.add_1.start(None, None, None, 0)
    overlay.add_1.call(None, None, None, 0)


def test_the_overlay_describes_itself_with_no_daemon(design):
    overlay = pynq.Overlay(design, download=False)
    assert list(overlay.ip_dict) == ["add_1", "idma0", "odma0"]
    assert overlay.ip_dict["add_1"]["registers"]["sum"]["memory"] == "DDR[1]"
    assert overlay.mem_dict["bank1"]["used"]
    assert not overlay.is_loaded()


def test_a_unit_has_its_signature_and_registers(overlay):
    unit, a = overlay.add_1, filled([1, 2, 3])
    assert list(unit.signature.parameters) == ["a", "b", "sum", "count"]
    assert unit.args["sum"] == ("sum", 3, "int*", "DDR[1]")
    registers = unit.register_map
    registers.a = registers.b = registers.sum = a[1:].device_address
    registers.count = 2
    assert registers.CTRL.AP_IDLE == 1
    registers.CTRL.AP_START = 1
    while not registers.CTRL.AP_DONE:
        pass
    a.invalidate()
    assert a.tolist() == [1, 4, 6]
    registers.count[7:4] = 0xA
    assert (int(registers.count), unit.read(0x34), registers.count[4:7]) == (0xA2, 0xA2, 0x5)
    unit.mmio.write_mm(0x10, np.array([7, 8], np.uint32).tobytes())
    assert unit.mmio.array[4:6].tolist() == [7, 8]


def test_a_shared_card_runs_kernels_and_names_what_registers_need(design, daemon):
    with polarisd.open(daemon.address) as shared:
        overlay = pynq.Overlay(design, device=shared)
        a = filled([1], target=overlay.device)
        overlay.add_1.call(a, a, a, 1)
        for use in (lambda: a.device_address, lambda: int(overlay.add_1.register_map.CTRL)):
            with pytest.raises(polarisd.FailedPreconditionError, match="--reserve"):
                use()


def test_what_is_missing_is_named(overlay):
    for name, use in [
        ("pynq.GPIO", lambda: pynq.GPIO),
        ("Device.sensors", lambda: overlay.device.sensors),
        ("Overlay.add_2", lambda: overlay.add_2),
        ("DefaultIP.interrupt", lambda: overlay.add_1.interrupt),
    ]:
        with pytest.raises(NotImplementedError, match=name):
            use()
    assert not hasattr(overlay, "axi_dma")
