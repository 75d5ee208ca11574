"""Runs a test again on XRT."""

def also_on_xrt(name, args = [], tags = [], **kwargs):
    """Runs the test `name`, which uses ChosenBackend(), above the driver model, with and without its copy engine."""
    for backend in ["xrt", "xrt_with_copy_engine"]:
        native.sh_test(
            name = name + "_on_" + backend,
            srcs = [":" + name],
            args = args,
            env = {"TEST_BACKEND": backend},
            tags = tags + ["xrt"],
            **kwargs
        )
