FROM golang:1-alpine AS build
RUN apk add --no-cache protobuf-dev \
  && go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.6 \
  && go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.5.1
WORKDIR /build
COPY . .
RUN sh generate.sh && go mod tidy && CGO_ENABLED=0 go build -o /plugin .

FROM scratch
COPY --from=build /plugin /plugin
USER 65532:65532
ENTRYPOINT ["/plugin"]
