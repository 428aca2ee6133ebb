// A pod's token names the pod's node. The agent lists with --field-selector spec.nodeName=<that node>.
@id("node-agent-own-pods")
permit (
  principal is k8s::ServiceAccount,
  action in [k8s::Action::"list", k8s::Action::"watch"],
  resource is k8s::Resource
)
when {
  principal.namespace == "monitoring" &&
  principal.name == "node-agent" &&
  resource.apiGroup == "" &&
  resource.resource == "pods"
}
unless { resource has subresource };

// The limit is a forbid, so that it also holds against a wider grant in RBAC.
@id("node-agent-no-other-pods")
@reason("the node agent must select its own node's pods")
forbid (principal is k8s::ServiceAccount, action, resource is k8s::Resource)
when {
  principal.namespace == "monitoring" &&
  principal.name == "node-agent" &&
  resource.apiGroup == "" &&
  resource.resource == "pods"
}
unless {
  principal has nodeName &&
  resource has fieldSelector &&
  resource.fieldSelector.contains({ field: "spec.nodeName", operator: "=", value: principal.nodeName })
};
