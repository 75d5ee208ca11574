"""A host in XRT's Python binding. virtual_card_test.cc runs it under `polarisctl run --xrt`."""

import array

import pyxrt

COUNT = 3000
TO_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE
FROM_DEVICE = pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE


def main() -> None:
    device = pyxrt.device(0)
    context = pyxrt.hw_context(device, device.register_xclbin(pyxrt.xclbin("vadd.xclbin")))
    vadd = pyxrt.kernel(context, "vadd")
    values = pyxrt.bo(device, 4 * COUNT, pyxrt.bo.normal, vadd.group_id(0))
    values.write(array.array("i", range(COUNT)), 0)
    values.sync(TO_DEVICE)

    # Each run doubles the values.
    vadd(values, values, values, COUNT).wait()
    runs = pyxrt.runlist(context)
    for _ in range(2):
        run = pyxrt.run(vadd)
        for index, argument in enumerate([values, values, values, COUNT]):
            run.set_arg(index, argument)
        runs.add(run)
    runs.execute()
    runs.wait()

    values.sync(FROM_DEVICE)
    assert list(array.array("i", bytes(values.map()))) == [8 * i for i in range(COUNT)]
    print(f"{COUNT} values are right on {device.get_info(pyxrt.xrt_info_device.name)}")


main()
