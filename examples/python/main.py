"""Serves plugin.decide, with health, the batched stream and, if TLS_DIR is set, mutual TLS."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from kubeauth.plugin.v1 import authorizer_pb2 as pb
from kubeauth.plugin.v1 import authorizer_pb2_grpc, plugin_pb2, plugin_pb2_grpc
from plugin import decide

# A reason has at most 1 KiB, so this many results stay under the limit of 1 MiB for a message.
RESULTS_PER_MESSAGE = 512
# grpc.health.v1.HealthCheckResponse{status: SERVING}, encoded. NOT_SERVING ends in 2.
SERVING = b"\x08\x01"
LOCAL = ("unix:", "127.0.0.1:", "localhost:", "[::1]:")


def answer(call: pb.AuthorizeCall) -> pb.AuthorizeResult:
    try:
        return pb.AuthorizeResult(id=call.header.id, response=decide(call.request))
    except Exception:
        logging.exception("decide failed")
        failure = {"code": grpc.StatusCode.INTERNAL.value[0], "message": "see the plugin's log"}
        return pb.AuthorizeResult(id=call.header.id, failure=failure)


class Service(authorizer_pb2_grpc.AuthorizerServiceServicer, plugin_pb2_grpc.PluginServiceServicer):
    def Authorize(self, request: pb.AuthorizeRequest, context: grpc.ServicerContext) -> pb.AuthorizeResponse:
        return decide(request)

    def AuthorizeStream(
        self, batches: Iterator[pb.AuthorizeStreamRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.AuthorizeStreamResponse]:
        # This answers in line, because decide never waits. If yours does, stop offering the stream in Describe.
        for batch in batches:
            for start in range(0, len(batch.calls), RESULTS_PER_MESSAGE):
                yield pb.AuthorizeStreamResponse(results=map(answer, batch.calls[start : start + RESULTS_PER_MESSAGE]))

    def Describe(self, request: plugin_pb2.DescribeRequest, context: grpc.ServicerContext) -> plugin_pb2.DescribeResponse:
        return plugin_pb2.DescribeResponse(name="session-guard", capabilities={"authorize_stream": True})

    def Watch(self, request: plugin_pb2.WatchRequest, context: grpc.ServicerContext) -> None:
        context.abort(grpc.StatusCode.UNIMPLEMENTED, "this plugin's data never changes")


def mutual_tls(folder: Path) -> grpc.ServerCredentials:
    """Reads the files at each handshake, so that a renewed certificate needs no restart."""

    def read() -> grpc.ServerCertificateConfiguration:
        key, cert, ca = ((folder / name).read_bytes() for name in ("tls.key", "tls.crt", "ca.crt"))
        return grpc.ssl_server_certificate_configuration([(key, cert)], ca)

    return grpc.dynamic_ssl_server_credentials(read(), read, require_client_authentication=True)


def main(address: str = "unix:plugin.sock") -> None:
    # Each bridge's stream holds one thread.
    server = grpc.server(ThreadPoolExecutor(max_workers=64))
    authorizer_pb2_grpc.add_AuthorizerServiceServicer_to_server(Service(), server)
    plugin_pb2_grpc.add_PluginServiceServicer_to_server(Service(), server)
    health = {"Check": grpc.unary_unary_rpc_method_handler(lambda request, context: SERVING)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("grpc.health.v1.Health", health)])

    os.umask(0o117)  # the socket is for this user and group
    if folder := os.environ.get("TLS_DIR"):
        server.add_secure_port(address, mutual_tls(Path(folder)))
    elif address.startswith(LOCAL):
        server.add_insecure_port(address)
    else:
        sys.exit(f"{address} can be reached from other machines; set TLS_DIR")
    server.start()
    signal.signal(signal.SIGTERM, lambda *_: server.stop(grace=5))
    print(f"listening on {address}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main(*sys.argv[1:2])
