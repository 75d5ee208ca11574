#!/usr/bin/env bash
# polarisctl inspect, with no daemon.
sample=$PWD/tests/package/sample_xclbin
# shellcheck source=tests/package/common.sh
source tests/package/common.sh
export POLARIS_SERVER=unix:absent

"$sample" >"my kernels.xclbin"
polarisctl inspect "my kernels.xclbin" >table
diff - table <<'END'
Target          hw
Platform        xilinx_u280_gen3x16_xdma_1_202211_1
UUID            00010203-0405-0607-0809-0a0b0c0d0e0f
Interface UUID  00112233445566778899aabbccddeeff

Kernel feed
  ID      ARGUMENT       KIND    BYTES  TYPE
  0       in             buffer         float const*
  1       out            stream         stream<float, 0>&
  2       log            buffer         void*
  3       count          uint    4      unsigned int (ambiguous)
  4       shift          int     1      char
  hidden  printf_buffer  uint    8      uint
  COMPUTE UNIT  WIRING
  feed_1        in: MBG[1:2], log: PLRAM#3
  feed_2        in: HBM[1], log: HBM[0] or PLRAM#4

Kernel filter (free-running; cannot be launched)
  ID  ARGUMENT  KIND    BYTES  TYPE
  0   x         stream         stream<float, 0>&
  COMPUTE UNIT  WIRING
  filter_1      none

Banks
  INDEX  TAG       KIND    SIZE
  0      DDR[0]    ddr     16 GiB   unused
  1      HBM[0]    hbm     256 MiB
  2      HBM[1]    hbm     256 MiB
  3      PLRAM     plram   128 KiB
  4      PLRAM     plram   128 KiB
  5      dc_0      stream
  6      MBG[1:2]  hbm     512 MiB  group of 1, 2
END

polarisctl inspect --json "my kernels.xclbin" >out.json
python3 - <<'END'
import json
file = json.load(open("out.json"))
assert list(file) == ["target", "platform", "uuid", "interface_uuid", "packed", "kernels", "banks"], file
feed, filter = file["kernels"]
assert feed["parameters"][2] == {"name": "count", "kind": "uint", "size": 4, "type": "unsigned int", "id": 3,
                                 "type_source": "ambiguous", "xclbin_type": "unsigned int", "offset": 0x34}, feed
assert feed["streams"] == [{"name": "out", "type": "stream<float, 0>&", "id": 1}], feed
assert feed["hidden"] == [{"name": "printf_buffer", "kind": "uint", "size": 8, "type": "uint"}], feed
assert feed["compute_units"][0] == {"name": "feed_1", "address": 0x1800000, "banks": [[1, 2, 6], [3], [], []]}, feed
assert filter["free_running"] and filter["compute_units"] == [{"name": "filter_1", "address": None, "banks": []}], filter
group = {"index": 6, "tag": "MBG[1:2]", "kind": "hbm", "size": 512 << 20, "enabled": True, "members": [1, 2]}
assert file["banks"][6] == group and not file["banks"][0]["enabled"], file["banks"]
END

expect 0 'feed_2        count      0x34    0x1810034  4' polarisctl inspect --registers "my kernels.xclbin"

echo 'version: 1 kernel { name: "feed" scalar { name: "count" type: INT32 } }' >"my kernels.txtpb"
expect 0 'int     4      int (by its rule; the file says unsigned int)' polarisctl inspect "my kernels.xclbin"
expect 0 '"type_source": "rule"' polarisctl inspect --json "$PWD/my kernels.xclbin"
echo 'version: 1 kernel { name: "food" }' >"my kernels.txtpb"
expect 0 'without size rules: my kernels.txtpb: kernel "food" is not' polarisctl inspect "my kernels.xclbin"
expect 0 'unsigned int (ambiguous)' polarisctl inspect "my kernels.xclbin"

"$sample" $'\e[2J\xff' >escapes.xclbin
expect 0 'Platform        \x1b[2J\xff' polarisctl inspect escapes.xclbin
expect 0 '"platform": "\\x1b[2J\\xff"' polarisctl inspect escapes.xclbin --json

head -c 1000 "my kernels.xclbin" >cut.xclbin
mkfifo fifo
expect 1 '"cut.xclbin": the file is truncated: it has 1000 bytes' polarisctl inspect cut.xclbin
expect 1 '"table": not an xclbin file' polarisctl inspect table
expect 1 '"absent": cannot open it: No such file' polarisctl inspect absent
expect 1 "not a regular file" polarisctl inspect fifo
expect 1 "name the xclbin file" polarisctl inspect
expect 1 "takes one file" polarisctl inspect cut.xclbin table
