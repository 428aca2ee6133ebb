// The webhook that a user would otherwise write: one process, the standard library, mutual TLS and HTTP/2.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/csv"
	"encoding/json"
	"log"
	"net/http"
	"os"
	"slices"
	"strings"
)

type user struct {
	Username string   `json:"username"`
	UID      string   `json:"uid"`
	Groups   []string `json:"groups"`
}

type selector struct {
	Requirements []struct {
		Key, Operator string
		Values        []string
	}
}

type review struct {
	APIVersion, Kind string
	Spec             struct {
		Token, User, UID   string
		Audiences, Groups  []string
		Extra              map[string][]string
		ResourceAttributes *struct {
			Namespace, Verb, Group, Version, Resource, Subresource, Name string
			FieldSelector, LabelSelector                                 *selector
		}
		NonResourceAttributes *struct{ Path, Verb string }
	}
}

type status struct {
	Authenticated bool   `json:"authenticated,omitempty"`
	User          *user  `json:"user,omitempty"`
	Allowed       bool   `json:"allowed,omitempty"`
	Denied        bool   `json:"denied,omitempty"`
	Reason        string `json:"reason,omitempty"`
}

type reply struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Status     status `json:"status"`
}

func handle(decide func(*review) status) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var in review
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 2<<20)).Decode(&in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		json.NewEncoder(w).Encode(reply{in.APIVersion, in.Kind, decide(&in)})
	}
}

func authorize(in *review) status {
	target := in.Spec.ResourceAttributes
	switch {
	case target == nil || target.Group != "" || !slices.Contains(in.Spec.Groups, "developers"):
		return status{}
	case target.Resource == "secrets":
		return status{Denied: true, Reason: "no secrets"}
	case target.Resource == "pods" && (target.Verb == "get" || target.Verb == "list"):
		return status{Allowed: true, Reason: "developers read pods"}
	}
	return status{}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	users := map[string]*user{}
	for _, record := range must(csv.NewReader(must(os.Open("tokens.csv"))).ReadAll()) {
		users[record[0]] = &user{record[1], record[2], strings.Split(record[3], ",")}
	}
	http.Handle("/authorize", handle(authorize))
	http.Handle("/authenticate", handle(func(in *review) status {
		found, ok := users[in.Spec.Token]
		return status{Authenticated: ok, User: found}
	}))

	clients := x509.NewCertPool()
	clients.AppendCertsFromPEM(must(os.ReadFile("pki/ca.crt")))
	server := &http.Server{Addr: "127.0.0.1:" + os.Args[1], TLSConfig: &tls.Config{ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}}
	log.Fatal(server.ListenAndServeTLS("pki/server.crt", "pki/server.key"))
}
