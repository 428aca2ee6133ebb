// kubectl tries a WebSocket first, which arrives as "get", and then falls back to "create". Forbid both.
@id("no-exec-in-production")
@reason("production pods take no exec, attach or port-forward")
forbid (
  principal,
  action in [k8s::Action::"get", k8s::Action::"create"],
  resource is k8s::Resource
)
when {
  resource.resource == "pods" &&
  resource has subresource &&
  ["exec", "attach", "portforward"].contains(resource.subresource) &&
  resource has namespace &&
  resource.namespace == "production"
}
unless { principal in k8s::Group::"break-glass" };
