package main

import "slices"

// Deleting one of these deletes everything in it, or of its kind.
var precious = map[string]string{
	"namespaces":                "",
	"customresourcedefinitions": "apiextensions.k8s.io",
}

// decide lets only the group "platform" delete namespaces and CRDs, whatever RBAC says.
// The getters are safe on absent fields.
func decide(request *AuthorizeRequest) *AuthorizeResponse {
	target := request.GetResource()
	group, isPrecious := precious[target.GetResource()]
	deletes := target.GetVerb() == "delete" || target.GetVerb() == "deletecollection"
	if isPrecious && deletes && group == target.GetApiGroup() && !slices.Contains(request.GetUser().GetGroups(), "platform") {
		return &AuthorizeResponse{Decision: Decision_DECISION_DENY, Reason: "only the platform group may delete " + target.GetResource()}
	}
	return &AuthorizeResponse{Decision: Decision_DECISION_NO_OPINION}
}
