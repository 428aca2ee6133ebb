// A list across all namespaces has no namespace, and returns production's secrets too. So match its absence as well.
@id("no-production-secrets")
@reason("contractors may not reach production secrets; name another namespace")
forbid (
  principal in k8s::Group::"contractors",
  action,
  resource is k8s::Resource
)
when {
  resource.apiGroup == "" &&
  resource.resource == "secrets" &&
  (if resource has namespace then resource.namespace == "production" else true)
};
