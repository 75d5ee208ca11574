import signal
import subprocess
import sys
import textwrap

import polarisd
import pytest

KERNELS = """
#include <unistd.h>
#include <cstdint>
struct Pair { int first; float second; };
struct Wide { uint64_t low, high; };
extern "C" {
void scale(float* values, float by, int count) { for (int i = 0; i < count; ++i) values[i] *= by; }
void store(double* out, int8_t small, uint64_t large, bool flag, Pair pair, Wide wide) {
  out[0] = small; out[1] = large; out[2] = flag; out[3] = pair.first; out[4] = pair.second; out[5] = wide.high;
}
void pass(const int* in, int* out) { *out = in ? *in : -1; }
void nap(int milliseconds) { usleep(1000 * milliseconds); }
void wait_for_flag(volatile int* flag) { while (*flag == 0) usleep(1000); }
void bump(uint64_t address) { ++*reinterpret_cast<int*>(address); }
}
"""


@pytest.fixture(scope="session")
def xclbin(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernels") / "kernels.xclbin"
    polarisd.pack(KERNELS, config="[connectivity]\nnk=nap:2\nsp=scale_1.values:DDR[1]", output=path)
    return path


@pytest.fixture
def device(polarisd_device):
    return polarisd_device


@pytest.fixture
def program(device, xclbin):
    return device.load(xclbin)


@pytest.fixture
def daemon():
    """A shared daemon on loopback."""
    command = ["polarisd", "--device=emulated", "--listen=127.0.0.1:0", "--allow_upload", "--log_level=error"]
    with subprocess.Popen([*command, "--session_grace=2s"], stdout=subprocess.PIPE, text=True) as process:
        process.address = process.stdout.readline().split()[-1]
        yield process
        process.send_signal(signal.SIGCONT)
        process.kill()


@pytest.fixture
def start_python(xclbin):
    """Starts a script that has `np`, `polarisd` and XCLBIN. Both its outputs go to one pipe."""
    started = []

    def start(script, **options):
        header = f"import numpy as np, polarisd\nXCLBIN = {str(xclbin)!r}\n"
        options = {"stderr": subprocess.STDOUT} | options
        command = [sys.executable, "-u", "-c", header + textwrap.dedent(script)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
