package main

import (
	"context"
	"io"
	"log"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// A reason has at most 1 KiB, so this many results stay under the limit of 1 MiB for a message.
const resultsPerMessage = 512

type server struct {
	UnimplementedAuthorizerServiceServer
	UnimplementedPluginServiceServer
}

func (server) Authorize(_ context.Context, request *AuthorizeRequest) (*AuthorizeResponse, error) {
	return decide(request), nil
}

// Describe offers the stream. This method and the next are optional, and make the plugin faster.
func (server) Describe(context.Context, *DescribeRequest) (*DescribeResponse, error) {
	return &DescribeResponse{Name: "delete-guard", Capabilities: &Capabilities{AuthorizeStream: true}}, nil
}

// AuthorizeStream answers in line, because decide never waits. If yours does, give each call a
// goroutine and send from one other, so that a slow call holds up none.
func (server) AuthorizeStream(stream AuthorizerService_AuthorizeStreamServer) error {
	for {
		batch, err := stream.Recv()
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		var results []*AuthorizeResult
		for index, call := range batch.GetCalls() {
			response := &AuthorizeResult_Response{Response: decide(call.GetRequest())}
			results = append(results, &AuthorizeResult{Id: call.GetHeader().GetId(), Result: response})
			if len(results) == resultsPerMessage || index == len(batch.GetCalls())-1 {
				if err := stream.Send(&AuthorizeStreamResponse{Results: results}); err != nil {
					return err
				}
				results = nil
			}
		}
	}
}

func main() {
	address := "unix:plugin.sock"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	var options []grpc.ServerOption
	dir := os.Getenv("TLS_DIR")
	if dir != "" {
		credentials, err := mutualTLS(dir)
		if err != nil {
			log.Fatal(err)
		}
		options = append(options, grpc.Creds(credentials))
	}
	listener, err := listen(address, dir != "")
	if err != nil {
		log.Fatal(err)
	}
	grpcServer := grpc.NewServer(options...)
	RegisterAuthorizerServiceServer(grpcServer, server{})
	RegisterPluginServiceServer(grpcServer, server{})
	grpc_health_v1.RegisterHealthServer(grpcServer, health.NewServer())
	log.Printf("listening on %s", address)
	log.Fatal(grpcServer.Serve(listener))
}
