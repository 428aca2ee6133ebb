import unittest

from kubeauth.plugin.v1 import authorizer_pb2 as pb
from plugin import decide


def exec_in_prod(groups):
    resource = {"verb": "get", "resource": "pods", "subresource": "exec", "namespace": "prod"}
    return decide(pb.AuthorizeRequest(user={"username": "dev-user", "groups": groups}, resource=resource)).decision


class DecideTest(unittest.TestCase):
    def test_others_are_denied(self):
        self.assertEqual(exec_in_prod(["developers"]), pb.DECISION_DENY)

    def test_on_call_is_left_to_rbac(self):
        self.assertEqual(exec_in_prod(["on-call"]), pb.DECISION_NO_OPINION)
