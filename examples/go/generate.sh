#!/bin/sh
# Generates the contract into this package.
set -eu
options=module=example.com/plugin
for file in proto/kubeauth/plugin/v1/*.proto; do
  options="$options,M${file#proto/}=example.com/plugin;main"
done
protoc -I proto --go_out=. --go_opt="$options" --go-grpc_out=. --go-grpc_opt="$options" proto/kubeauth/plugin/v1/*.proto
