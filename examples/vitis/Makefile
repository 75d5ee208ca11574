# A build as Vitis projects have. Without Vitis, run: polarisctl run --xrt -- make run
TARGET ?= sw_emu
PLATFORM ?= xilinx_u280_gen3x16_xdma_1_202211_1
VPP_FLAGS = --target $(TARGET) --platform $(PLATFORM)
MODE = $(if $(filter hw,$(TARGET)),,XCL_EMULATION_MODE=$(TARGET))

.PHONY: run
run: opencl_host xrt_host vadd.xclbin emconfig.json
	$(MODE) ./opencl_host vadd.xclbin
	$(MODE) ./xrt_host vadd.xclbin

opencl_host: opencl_host.cc
	$(CXX) $< -lOpenCL -o $@

xrt_host: xrt_host.cc
	$(CXX) -std=c++17 $< -I$(XILINX_XRT)/include -L$(XILINX_XRT)/lib -lxrt_coreutil -luuid -pthread -o $@

vadd.xo: vadd.cpp
	v++ --compile $(VPP_FLAGS) --kernel vadd $< -o $@

vadd.xclbin: vadd.xo
	v++ --link $(VPP_FLAGS) $< -o $@

emconfig.json:
	emconfigutil --platform $(PLATFORM)
