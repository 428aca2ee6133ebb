package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"google.golang.org/grpc/credentials"
)

// listen takes unix:PATH or HOST:PORT. Without TLS, it stays on this machine.
func listen(address string, hasTLS bool) (net.Listener, error) {
	if path, isSocket := strings.CutPrefix(address, "unix:"); isSocket {
		path = strings.TrimPrefix(path, "//")
		if info, err := os.Lstat(path); err == nil && info.Mode()&os.ModeSocket != 0 {
			os.Remove(path) // left by an earlier run
		}
		syscall.Umask(0o117) // the socket is for this user and group
		return net.Listen("unix", path)
	}
	tcp, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !hasTLS && !tcp.IP.IsLoopback() {
		return nil, fmt.Errorf("%s can be reached from other machines; set TLS_DIR", address)
	}
	return net.ListenTCP("tcp", tcp)
}

// mutualTLS reads the files at each handshake, so that a renewed certificate needs no restart.
func mutualTLS(dir string) (credentials.TransportCredentials, error) {
	read := func(*tls.ClientHelloInfo) (*tls.Config, error) {
		pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
		if err != nil {
			return nil, err
		}
		ca, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
		if err != nil {
			return nil, err
		}
		clients := x509.NewCertPool()
		if !clients.AppendCertsFromPEM(ca) {
			return nil, fmt.Errorf("ca.crt in %s holds no certificate", dir)
		}
		return &tls.Config{
			Certificates: []tls.Certificate{pair},
			ClientCAs:    clients,
			ClientAuth:   tls.RequireAndVerifyClientCert,
			NextProtos:   []string{"h2"},
		}, nil
	}
	_, err := read(nil)
	return credentials.NewTLS(&tls.Config{GetConfigForClient: read}), err
}
