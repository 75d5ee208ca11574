"""Fuzz targets, which define the two functions of fuzz.h."""

def fuzz_target(name, deps, runs):
    """Makes NAME_test and NAME_fuzzer from NAME.cc.

    Args:
      name: what tools/fuzz calls the target.
      deps: the code under test.
      runs: how many seeded mutations NAME_test tries. Keep it to a few seconds under ASan.
    """
    native.cc_library(
        name = name,
        srcs = [name + ".cc"],
        deps = deps + [":fuzz"],
        alwayslink = True,
    )
    native.cc_test(
        name = name + "_test",
        size = "small",
        args = [str(runs)],
        deps = [name, ":mutation_driver"],
    )

    # This links only with --config=fuzz.
    native.cc_binary(
        name = name + "_fuzzer",
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = [name, ":libfuzzer_driver"],
    )
