"""An xclbin's units and banks, in the dictionaries that PYNQ gives."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from .._errors import InvalidArgumentError
from .._programs import polarisctl
from .mmio import ADDRESS_RANGE
from .registers import CONTROL_BITS

_BANK_TYPES = {"ddr": "DDR4", "hbm": "HBM", "plram": "DRAM", "host": "DRAM", "stream": "STREAMING", "other": "DRAM"}


def inspect(path: Path) -> dict[str, Any]:
    done = polarisctl("inspect", "--json", path)
    if done.returncode != 0:
        raise InvalidArgumentError(done.stderr.strip().removeprefix("polarisctl: "))
    described: dict[str, Any] = json.loads(done.stdout)
    return described


def spellings(tag: str) -> set[str]:
    """The attributes that name a bank. Older platforms call DDR[0] bank0."""
    plain = re.sub(r"\W", "", tag)
    return {plain, re.sub(r"^DDR(?=\d)", "bank", plain), re.sub(r"^bank(?=\d)", "DDR", plain)}


class Banks(dict[str, Any]):
    """Takes each spelling of a tag."""

    def __missing__(self, name: str) -> Any:  # noqa: ANN401
        for tag, bank in self.items():
            if spellings(name) & spellings(tag):
                return bank
        raise KeyError(name)


def describe_banks(xclbin: dict[str, Any]) -> Banks:
    return Banks(
        (
            bank["tag"],
            {
                "idx": bank["index"],
                "tag": bank["tag"],
                "type": _BANK_TYPES[bank["kind"]],
                "size": bank["size"],
                "used": int(bank["enabled"]),
                "streaming": bank["kind"] == "stream",
            },
        )
        for bank in xclbin["banks"]
    )


def _describe_registers(xclbin: dict[str, Any], kernel: dict[str, Any], unit: dict[str, Any]) -> dict[str, Any]:
    fields = {name: {"bit_offset": bit, "bit_width": 1} for name, bit in CONTROL_BITS.items()}
    control = {"address_offset": 0, "size": 4, "type": "unsigned int", "id": None, "fields": fields}
    registers: dict[str, Any] = {} if kernel["free_running"] else {"CTRL": control}
    for parameter, banks in zip(kernel["parameters"], unit["banks"]):
        size = 8 if parameter["kind"] == "buffer" else parameter["size"]
        registers[parameter["name"]] = {
            "address_offset": parameter["offset"],
            "size": 8 * size,
            "host_size": size,
            "type": parameter["type"],
            "id": parameter["id"],
            # A group of banks comes after its members.
            **({"memory": xclbin["banks"][max(banks)]["tag"]} if banks else {}),
        }
    return registers


def describe_units(xclbin: dict[str, Any]) -> dict[str, Any]:
    units = {
        unit["name"]: {
            "fullpath": unit["name"],
            "cu_name": f"{kernel['name']}:{unit['name']}",
            "type": f"xilinx.com:hls:{kernel['name']}:1.0",
            "phys_addr": unit["address"],
            "addr_range": ADDRESS_RANGE,
            "xclbin_uuid": xclbin["uuid"].replace("-", ""),
            "registers": _describe_registers(xclbin, kernel, unit),
            "streams": {each["name"]: {"id": each["id"], "type": each["type"]} for each in kernel["streams"]},
        }
        for kernel in xclbin["kernels"]
        for unit in kernel["compute_units"]
        if unit["address"] is not None
    }
    return dict(sorted(units.items()))
