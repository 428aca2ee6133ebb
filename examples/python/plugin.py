"""Only the group "on-call" may open a session in a pod of the namespace "prod"."""

from kubeauth.plugin.v1 import authorizer_pb2 as pb

SESSIONS = {"exec", "attach", "portforward", "proxy", "ephemeralcontainers"}


def decide(request: pb.AuthorizeRequest) -> pb.AuthorizeResponse:
    # The verb is not looked at: kubectl exec arrives as "get" or as "create".
    target = request.resource
    is_session = target.resource == "pods" and target.subresource in SESSIONS and target.namespace == "prod"
    # The kubelet's API runs commands in any pod of its node.
    is_at_kubelet = target.resource == "nodes" and target.subresource == "proxy"
    if target.api_group == "" and (is_session or is_at_kubelet) and "on-call" not in request.user.groups:
        return pb.AuthorizeResponse(decision=pb.DECISION_DENY, reason="only on-call may enter pods in prod")
    return pb.AuthorizeResponse(decision=pb.DECISION_NO_OPINION)
