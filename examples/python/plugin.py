"""Only the group "on-call" may open a session in a pod of the namespace "prod"."""

from kubeauth.plugin.v1 import authorizer_pb2 as pb

SESSIONS = {"exec", "attach", "portforward"}


def decide(request: pb.AuthorizeRequest) -> pb.AuthorizeResponse:
    # The verb is not looked at: kubectl exec arrives as "get" or as "create".
    target = request.resource
    is_session = target.api_group == "" and target.resource == "pods" and target.subresource in SESSIONS
    if is_session and target.namespace == "prod" and "on-call" not in request.user.groups:
        return pb.AuthorizeResponse(decision=pb.DECISION_DENY, reason="only on-call may enter pods in prod")
    return pb.AuthorizeResponse(decision=pb.DECISION_NO_OPINION)
