"""Only the group "on-call" may open a session in a pod of the namespace "prod"."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from kubeauth.plugin.v1 import authorizer_pb2 as pb
from kubeauth.plugin.v1 import authorizer_pb2_grpc as rpc

SESSIONS = {"exec", "attach", "portforward"}


def decide(request: pb.AuthorizeRequest) -> pb.AuthorizeResponse:
    # The verb is not looked at: kubectl exec arrives as "get" or as "create".
    target = request.resource
    is_session = target.api_group == "" and target.resource == "pods" and target.subresource in SESSIONS
    if is_session and target.namespace == "prod" and "on-call" not in request.user.groups:
        return pb.AuthorizeResponse(decision=pb.DECISION_DENY, reason="only on-call may enter pods in prod")
    return pb.AuthorizeResponse(decision=pb.DECISION_NO_OPINION)


class Authorizer(rpc.AuthorizerServiceServicer):
    def Authorize(self, request: pb.AuthorizeRequest, context: grpc.ServicerContext) -> pb.AuthorizeResponse:
        return decide(request)


if __name__ == "__main__":
    address = sys.argv[1] if len(sys.argv) > 1 else "unix:plugin.sock"
    server = grpc.server(ThreadPoolExecutor(max_workers=16))
    rpc.add_AuthorizerServiceServicer_to_server(Authorizer(), server)
    server.add_insecure_port(address)
    server.start()
    print(f"listening on {address}", flush=True)
    server.wait_for_termination()
