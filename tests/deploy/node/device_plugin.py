"""Stands in for Xilinx's device plugin in the node check: it offers the kubelet one model card.

Usage: device_plugin.py RESOURCE MODEL CARD

MODEL is the folder of the driver model's libraries, and CARD the one that model_card printed. The real plugin gives a
container a device node. This one gives it both folders, and the variables that preload the model.
"""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc

SOCKETS = "/var/lib/kubelet/device-plugins"
ENDPOINT = "model-card.sock"


def field(number: int, value: str | bytes) -> bytes:
    """A protobuf field of text or of a message. The plugin needs no other kind, and so no generated code."""
    content = value.encode() if isinstance(value, str) else value
    assert len(content) < 1 << 14
    return bytes([number << 3 | 2, len(content) & 0x7F | 0x80, len(content) >> 7]) + content


def pair(first: str, second: str) -> bytes:
    return field(1, first) + field(2, second)


def list_and_watch(request: bytes, context: object) -> Iterator[bytes]:
    # Like the real plugin, it calls the card healthy whatever happens to it.
    yield field(1, pair("card0", "Healthy"))
    threading.Event().wait()


def allocation(model: str, card: str) -> bytes:
    variables = {
        "LD_PRELOAD": f"{model}/virtual_card/libpolaris_preload.so",
        "LD_LIBRARY_PATH": f"{model}/lib",
        "POLARIS_VIRTUAL_CARDS": card,
    }
    container = b"".join(field(1, pair(name, value)) for name, value in variables.items())
    container += b"".join(field(2, pair(folder, folder)) for folder in (model, card))
    return field(1, container)


def main() -> None:
    resource, model, card = sys.argv[1:]
    handlers = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(lambda *_: allocation(model, card)),
    }
    server = grpc.server(ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", handlers)])
    server.add_insecure_port(f"unix:{SOCKETS}/{ENDPOINT}")
    server.start()
    with grpc.insecure_channel(f"unix:{SOCKETS}/kubelet.sock", [("grpc.default_authority", "localhost")]) as kubelet:
        kubelet.unary_unary("/v1beta1.Registration/Register")(pair("v1beta1", ENDPOINT) + field(3, resource))
    server.wait_for_termination()


if __name__ == "__main__":
    main()
