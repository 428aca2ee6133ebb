// Sends reviews with Go's HTTP/2 client, as kube-apiserver does, checks every answer, and prints what it measured.
package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

var (
	url      = flag.String("url", "", "the webhook or the apiserver")
	ca       = flag.String("ca", "pki/ca.crt", "the server's CA")
	kind     = flag.String("kind", "authorize", "authenticate, authorize, apiserver, proxy or upstream")
	inFlight = flag.Int("in-flight", 64, "requests at once")
	rate     = flag.Int("rate", 0, "requests a second; 0 is as many as possible")
	duration = flag.Duration("for", 3*time.Second, "when to stop")
	limit    = flag.Int64("count", 10_000_000, "or after how many")
	secrets  = flag.Int64("secrets-every", 4, "of so many requests to an apiserver, one is for a secret")
	repeat   = flag.Bool("repeat", false, "send the same 1,000 reviews over and over")
	http1    = flag.Bool("http1", false, "accept a server that does not speak HTTP/2")
)

const users = 1000

var shapes = []struct {
	attributes      string
	allowed, denied bool
}{
	{`"resourceAttributes":{"namespace":"default","verb":"get","version":"v1","resource":"pods","name":"web-7d4b9c6f5d-x2x9z"}`, true, false},
	{`"resourceAttributes":{"namespace":"default","verb":"list","version":"v1","resource":"pods","labelSelector":{"requirements":[{"key":"app","operator":"In","values":["web"]}]}}`, true, false},
	{`"resourceAttributes":{"namespace":"default","verb":"get","version":"v1","resource":"secrets","name":"database"}`, false, true},
	{`"nonResourceAttributes":{"path":"/apis","verb":"get"}`, false, false},
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func send(client *http.Client, request *http.Request) (int, []byte) {
	response := must(client.Do(request))
	defer response.Body.Close()
	if response.ProtoMajor != 2 && !*http1 {
		log.Fatal("the server did not speak HTTP/2")
	}
	return response.StatusCode, must(io.ReadAll(response.Body))
}

// An allowed request finds no such pod, and a denied one is forbidden.
func askApiserver(client *http.Client, n int64) {
	resource, want := "pods", http.StatusNotFound
	if n%*secrets == 0 {
		resource, want = "secrets", http.StatusForbidden
	}
	request := must(http.NewRequest("GET", fmt.Sprintf("%s/api/v1/namespaces/default/%s/x%d", *url, resource, n), nil))
	request.Header.Set("Authorization", fmt.Sprintf("Bearer token-%032d", n%users))
	if code, body := send(client, request); code != want {
		log.Fatalf("wrong answer: %d %s", code, body)
	}
}

// The upstream's reply starts with the name that the proxy impersonated, which is empty with no proxy in between.
func askProxy(client *http.Client, n int64) {
	request := must(http.NewRequest("GET", fmt.Sprintf("%s/api/v1/namespaces/default/pods/x%d", *url, n), nil))
	request.Header.Set("Authorization", fmt.Sprintf("Bearer token-%032d", n%users))
	want := " "
	if *kind == "proxy" {
		want = fmt.Sprintf("user-%d ", n%users)
	}
	if code, body := send(client, request); code != http.StatusOK || !bytes.HasPrefix(body, []byte(want)) {
		log.Fatalf("wrong answer: %d %.200s", code, body)
	}
}

func askWebhook(client *http.Client, n int64) {
	user, shape := n%users, shapes[n%4]
	var review []byte
	if *kind == "authenticate" {
		review = fmt.Appendf(nil, `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1","metadata":{},"spec":{"token":"token-%032d","audiences":["https://kubernetes.default.svc/%d"]},"status":{"user":{}}}`, user, n)
	} else {
		review = fmt.Appendf(nil, `{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/v1","metadata":{},"spec":{%s,"user":"user-%d","groups":["developers","oncall","system:authenticated"],"extra":{"authentication.kubernetes.io/credential-id":["JTI=%d"]},"uid":"%d"},"status":{"allowed":false}}`, shape.attributes, user, n, user)
	}
	request := must(http.NewRequest("POST", *url+"/"+*kind+"?timeout=10s", bytes.NewReader(review)))
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, */*")
	code, body := send(client, request)

	var reply struct {
		Status struct {
			Authenticated, Allowed, Denied bool
			User                           struct{ Username string }
		}
	}
	right := code == http.StatusOK && json.Unmarshal(body, &reply) == nil
	if *kind == "authenticate" {
		right = right && reply.Status.Authenticated && reply.Status.User.Username == fmt.Sprint("user-", user)
	} else {
		right = right && reply.Status.Allowed == shape.allowed && reply.Status.Denied == shape.denied
	}
	if !right {
		log.Fatalf("wrong answer to %s: %d %s", review, code, body)
	}
}

func main() {
	flag.Parse()
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(*ca)))
	ask := askApiserver
	if *kind == "proxy" || *kind == "upstream" {
		ask = askProxy
	} else if *kind != "apiserver" {
		ask = askWebhook
		config.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair("pki/apiserver.crt", "pki/apiserver.key"))}
	}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: *inFlight}}
	ask(client, 0)

	// Numbers start from the clock, so that no run repeats a review of an earlier one.
	started := time.Now()
	first := started.UnixMicro()
	var sent atomic.Int64
	var group sync.WaitGroup
	times := make([][]time.Duration, *inFlight)
	for worker := range times {
		group.Go(func() {
			for index := sent.Add(1); index <= *limit && time.Since(started) < *duration; index = sent.Add(1) {
				n, from := first+index, time.Now()
				if *repeat {
					n %= users
				}
				if *rate > 0 {
					// A request that is late because all the workers were busy is timed from when it was due.
					due := started.Add(time.Duration(index) * time.Second / time.Duration(*rate))
					if from = due; time.Until(due) > 0 {
						time.Sleep(time.Until(due))
						from = time.Now()
					}
				}
				ask(client, n)
				times[worker] = append(times[worker], time.Since(from))
			}
		})
	}
	group.Wait()
	seconds := time.Since(started).Seconds()
	all := slices.Concat(times...)
	slices.Sort(all)
	ms := func(quantile float64) float64 { return all[int(quantile*float64(len(all)-1))].Seconds() * 1000 }
	fmt.Printf(`{"count":%d,"perSecond":%f,"p50Ms":%f,"p99Ms":%f}`, len(all), float64(len(all))/seconds, ms(0.5), ms(0.99))
}
