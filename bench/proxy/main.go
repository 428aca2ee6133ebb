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

// The proxy that a user would otherwise write. Like ours, it keeps HTTP/1.1 connections to the upstream.
func baseline(target string) http.Handler {
	users := map[string][]string{}
	for _, record := range must(csv.NewReader(must(os.Open("tokens.csv"))).ReadAll()) {
		users["Bearer "+record[0]] = record
	}
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(target)))
	proxy.Transport = &http.Transport{TLSClientConfig: trusting(), MaxIdleConnsPerHost: 256, DisableCompression: true}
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
	var handler http.Handler = http.HandlerFunc(upstream)
	switch os.Args[1] {
	case "watches":
		holdWatches(os.Args[2], must(strconv.Atoi(os.Args[3])))
	case "baseline":
		handler = baseline(os.Args[3])
	}
	log.Fatal(http.ListenAndServeTLS("127.0.0.1:"+os.Args[2], "pki/server.crt", "pki/server.key", handler))
}
