// Allows `kubectl get secrets -l team=a`. A get by name carries no selector, so it is not covered.
@id("team-a-secrets")
permit (
  principal in k8s::Group::"team-a",
  action in [k8s::Action::"list", k8s::Action::"watch"],
  resource is k8s::Resource
)
when {
  resource.apiGroup == "" &&
  resource.resource == "secrets" &&
  resource has labelSelector &&
  resource.labelSelector.contains({ key: "team", operator: "in", values: ["a"] })
}
unless { resource has subresource };
