// The Go programs of the proxy's benchmark: "upstream PORT", "baseline PORT UPSTREAM" and "watches URL COUNT".
package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/csv"
	"fmt"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"strings"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func trusting() *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(must(os.ReadFile("pki/ca.crt")))
	return config
}

// Stands in for the apiserver: 2 kB that start with the impersonated name, or a watch that stays quiet.
func upstream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.URL.RawQuery == "watch=1" {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
		return
	}
	name := []byte(r.Header.Get("Impersonate-User") + " ")
	w.Write(append(name, bytes.Repeat([]byte("x"), 2000-len(name))...))
}

// Like our proxy, it sends watches over HTTP/2 and all else over HTTP/1.1.
type byKind struct{ watches, others http.RoundTripper }

func (t byKind) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.RawQuery == "watch=1" {
		return t.watches.RoundTrip(r)
	}
	return t.others.RoundTrip(r)
}

// The proxy that a user would otherwise write.
func baseline(target string) http.Handler {
	users := map[string][]string{}
	for _, record := range must(csv.NewReader(must(os.Open("tokens.csv"))).ReadAll()) {
		users["Bearer "+record[0]] = record
	}
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(target)))
	proxy.Transport = byKind{
		watches: &http.Transport{TLSClientConfig: trusting(), ForceAttemptHTTP2: true, DisableCompression: true},
		others:  &http.Transport{TLSClientConfig: trusting(), MaxIdleConnsPerHost: 256, DisableCompression: true},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, ok := users[r.Header.Get("Authorization")]
		if !ok {
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		r.Header.Set("Authorization", "Bearer proxy")
		r.Header.Set("Impersonate-User", user[1])
		r.Header.Set("Impersonate-Uid", user[2])
		r.Header["Impersonate-Group"] = strings.Split(user[3], ",")
		proxy.ServeHTTP(w, r)
	})
}

func holdWatches(target string, count int) {
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: trusting(), ForceAttemptHTTP2: true}}
	for n := range count {
		request := must(http.NewRequest("GET", target+"/api/v1/pods?watch=1", nil))
		request.Header.Set("Authorization", fmt.Sprintf("Bearer token-%032d", n%1000))
		if response := must(client.Do(request)); response.StatusCode != http.StatusOK {
			log.Fatalf("watch %d: %s", n, response.Status)
		}
	}
	fmt.Println("open")
	select {}
}

func main() {
	server := &http.Server{}
	switch os.Args[1] {
	case "watches":
		holdWatches(os.Args[2], must(strconv.Atoi(os.Args[3])))
	case "baseline":
		server.Handler = baseline(os.Args[3])
	case "upstream":
		server.Handler = http.HandlerFunc(upstream)
		// As kube-apiserver does, it offers HTTP/2 with 100 streams a connection.
		server.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 100}
	}
	server.Addr = "127.0.0.1:" + os.Args[2]
	log.Fatal(server.ListenAndServeTLS("pki/server.crt", "pki/server.key"))
}
