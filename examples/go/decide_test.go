package main

import "testing"

func TestOnlyPlatformDeletesNamespaces(t *testing.T) {
	for group, want := range map[string]Decision{"developers": Decision_DECISION_DENY, "platform": Decision_DECISION_NO_OPINION} {
		got := decide(&AuthorizeRequest{
			User:       &UserInfo{Username: "dev-user", Groups: []string{group}},
			Attributes: &AuthorizeRequest_Resource{Resource: &ResourceAttributes{Verb: "delete", Resource: "namespaces"}},
		}).GetDecision()
		if got != want {
			t.Errorf("group %s: got %v, want %v", group, got, want)
		}
	}
}
