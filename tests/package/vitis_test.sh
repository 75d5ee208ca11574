#!/usr/bin/env bash
# A Vitis project's own build runs under `polarisctl run --xrt`, and its kernels can be debugged.
# shellcheck disable=SC2016  # Inner shells and make expand these.
# shellcheck source=tests/package/common.sh
source tests/package/common.sh
export HOME=$TEST_TMPDIR/home
mkdir "$HOME"
unset XDG_CACHE_HOME XDG_CONFIG_HOME POLARIS_HLS_INCLUDE XILINX_HLS XILINX_VITIS XILINX_VIVADO
u280=xilinx_u280_gen3x16_xdma_1_202211_1
run() { polarisctl run --xrt -- "$@"; }

cat >scale.cpp <<'END'
#include <cstdio>
extern "C" void scale(const int* in, int* out, int count) {
  FILE* note = fopen("kernel.txt", "w");
  fputs("the kernel was here", note);
  fclose(note);
  for (int i = 0; i < count; ++i)
    out[i] = in[i + SHIFT] * FACTOR;
}
END
cat >host.cc <<'END'
#include <hls_stream.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>
#include <cstdlib>
#include <iostream>
int main() {
  xrt::device card(0);
  xrt::kernel scale(card, card.load_xclbin("scale.xclbin"), "scale");
  xrt::bo in(card, 12, xrt::bo::flags::host_only, scale.group_id(0)), out(card, 12, scale.group_id(1));
  hls::stream<int> numbers("numbers");
  numbers << 7;
  in.map<int*>()[2] = numbers.read();
  if (scale(in, out, 3).wait() != ERT_CMD_STATE_COMPLETED) return 1;
  out.sync(XCL_BO_SYNC_BO_FROM_DEVICE);
  std::cout << out.map<int*>()[2] << " in " << std::getenv("XCL_EMULATION_MODE") << " on "
            << card.get_info<xrt::info::device::name>() << "\n";
}
END
printf '# Saved on Windows\r\n\r\n[connectivity]\r\nsp=scale_1.in:HOST[0]\r\nsp = scale_1.out:DDR[1]\r\nslr=scale_1:SLR0\r\n' >link.cfg
printf '[vivado]\r\nprop=run.impl_1.strategy=Performance_Explore\r\n' >>link.cfg
cat >Makefile <<'END'
SHIFT = 0
COMMON = -t $(TARGET) --platform $(PLATFORM) --save-temps -g
run: host scale.xclbin build/emconfig.json
	EMCONFIG_PATH=build XCL_EMULATION_MODE=$(TARGET) ./host
host: host.cc
	g++ -std=c++17 $< -I$(XILINX_XRT)/include -I$(XILINX_HLS)/include -L$(XILINX_XRT)/lib -lxrt_coreutil -luuid -pthread -w -o $@
build/scale.xo: scale.cpp
	v++ -c $(COMMON) -k scale -DFACTOR=6 --define SHIFT=$(SHIFT) --temp_dir build --hls.jobs 8 -o$@ $<
scale.xclbin: build/scale.xo link.cfg
	v++ --link $(COMMON) --config link.cfg -R2 --kernel_frequency=300 -o build/linked.xclbin $<
	v++ -p build/linked.xclbin $(COMMON) --package.out_dir build/package -o $@
build/emconfig.json:
	emconfigutil --platform $(PLATFORM) --od build
END
make=(make run TARGET=sw_emu "PLATFORM=$u280")

expect 0 "42 in sw_emu on $u280" run "${make[@]}"
expect 0 "the kernel was here" cat kernel.txt
expect 0 "in: HOST[0], out: DDR[1]" polarisctl inspect scale.xclbin
expect 0 "42 in sw_emu on $u280" env XCL_EMULATION_MODE=sw_emu polarisctl run --xrt --platform=U280 -- ./host

# An option means the same in each of its forms.
printf 'target=sw_emu\nplatform=u250\nlink=1\n[connectivity]\nnk=scale:2:a.b\nsp=b.m_axi_gmem:bank3\n' >all.cfg
run sh -ec '
  v++ --config all.cfg build/scale.xo -o 1.xclbin
  v++ -l -tsw_emu -f u250 --nk scale:2:a.b --sp b.m_axi_gmem:bank3 build/scale.xo -o 2.xclbin
  v++ --link --target=sw_emu --platform=u250 --connectivity.nk=scale:2:a,b --connectivity.sp "b.in:DDR[3]" \
    build/scale.xo --output 3.xclbin'
for file in {1,2,3}.xclbin; do
  expect 0 "b             in: DDR[3], out: DDR[3]" polarisctl inspect "$file"
done

# What cannot be built is refused with its cause, or left to Vitis.
expect 1 'unknown option: "--turbo"' run v++ -l -t sw_emu -f u250 --turbo build/scale.xo
expect 1 "is not a platform of u50" run v++ -l -t sw_emu -f zcu102 build/scale.xo
expect 1 "RTL kernels" run vivado -mode batch
head -c 100 build/scale.xo >cut.xo
expect 1 '"cut.xo": ' run v++ -l -t sw_emu -f u250 cut.xo
refusal=$(run v++ -l -t hw -f u250 build/scale.xo 2>&1) && fail "a hardware build passed"
[[ $refusal == *"the target hw needs Vitis"* && $refusal != *$'\n'* ]] || fail "the refusal was: $refusal"
expect 1 "--hw_emu" run v++ -l -t hw_emu -f u250 build/scale.xo
expect 0 "" polarisctl run --xrt --hw_emu -- v++ -l -t hw_emu -f u250 build/scale.xo
mkdir -p vitis/bin
printf '#!/bin/sh\necho "Vitis in ${XILINX_VITIS##*/} got $*"\n' >vitis/bin/v++
chmod +x vitis/bin/v++
expect 0 "Vitis in vitis got -t hw --turbo" env "XILINX_VITIS=$PWD/vitis" polarisctl run --xrt -- v++ -t hw --turbo

expect 0 "xcu55c-fsvh2892-2L-e" run platforminfo -p u55c --json=hardwarePlatform.board.part
expect 0 "HBM (32 of 256" run platforminfo --platform "/any/where/$u280.xpfm"
expect 0 "$u280" run platforminfo --list

cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.13)
project(finds NONE)
set(CMAKE_FIND_LIBRARY_PREFIXES lib)
set(CMAKE_FIND_LIBRARY_SUFFIXES .so)
find_program(COMPILER v++ PATHS $ENV{XILINX_VITIS}/bin NO_DEFAULT_PATH REQUIRED)
find_path(STREAMS hls_stream.h PATHS $ENV{XILINX_HLS}/include NO_DEFAULT_PATH REQUIRED)
find_path(XRT xrt/xrt_bo.h PATHS $ENV{XILINX_XRT}/include NO_DEFAULT_PATH REQUIRED)
find_library(OPENCL xilinxopencl PATHS $ENV{XILINX_XRT}/lib NO_DEFAULT_PATH REQUIRED)
add_custom_target(version ALL ${COMPILER} --version COMMAND ls ${STREAMS}/hls_stream.h ${OPENCL})
END
run cmake -S . -B configured >/dev/null
# CMake keeps those paths for later runs.
expect 0 "v++ v20" run cmake --build configured

# AMD's headers are named once. Until then, the error says how to get them.
printf '#include <ap_int.h>\n#include <hls_math.h>\nvoid wide(Word* x) { *x = hls::sqrt(4.0f); }\n' >wide.cpp
expect 1 "git clone https://github.com/Xilinx/hls-utilities" run v++ -c -t sw_emu -f u50 -k wide wide.cpp
mkdir amd
echo 'typedef int Word;' >amd/ap_int.h
expect 1 "does not have AMD's ap_int.h" polarisctl hls-headers build
polarisctl hls-headers amd
expect 0 "" run v++ -c -t sw_emu -f u50 -k wide wide.cpp

# A profiler finds functions' names in the file that the worker has mapped.
cat >mapped.cpp <<'END'
#include <dlfcn.h>
#include <unistd.h>
#include <cstdio>
#include <cstdlib>
extern "C" void mapped(int* unused) {
  Dl_info found;
  dladdr((void*)mapped, &found);
  printf("code in %s\n", realpath(found.dli_fname, nullptr));
}
END
polarisctl pack mapped.cpp -k mapped -o mapped.xclbin
code=$(polarisctl run -- polarisctl launch --xclbin=./mapped.xclbin mapped out:/dev/null:4 2>&1 | sed -n 's/.*code in //p')
expect 0 " mapped" nm "$code"

# Debugging needs another build, which make would not notice by itself.
expect 2 "built without --debug" polarisctl run --xrt --debug -- "${make[@]}"
expect 0 '$2 = 7' polarisctl run --xrt --gdb=scale -- "${make[@]}" -W scale.cpp <<'END'
print count
print in[2]
continue
END
expect 1 'no kernel or compute unit named "absent"' polarisctl run --xrt --gdb=absent -- "${make[@]}"
expect 2 "scale.cpp:7" polarisctl run --xrt --sanitize -- "${make[@]}" -W scale.cpp SHIFT=1
