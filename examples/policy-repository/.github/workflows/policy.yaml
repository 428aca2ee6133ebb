name: policy
on: pull_request
permissions:
  contents: read
jobs:
  policy:
    runs-on: ubuntu-24.04
    # Push the image of deploy/Dockerfile to a registry of yours, and name it here.
    container: { image: 'registry.example.com/kube-auth-bridge:0.3.0', options: --user root }
    env: { BRIDGE: node /app/dist/src/cli/main.js }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with: { ref: '${{ github.base_ref }}', path: base }
      - run: $BRIDGE check --config bridge.yaml --offline --strict --cases cases.yaml --rbac rbac.yaml
      - run: $BRIDGE prove guarantees.yaml --config bridge.yaml --rbac rbac.yaml
      # This fails when anyone gains a right. If that is meant, a reviewer overrides it.
      - run: $BRIDGE diff --config bridge.yaml --rbac rbac.yaml --against base/bridge.yaml --against-rbac base/rbac.yaml --fail-on gained
      # This fails when a recorded request would get another result. If that is meant, a reviewer overrides it.
      - run: $BRIDGE diff --config bridge.yaml --log traffic.jsonl --rbac rbac.yaml
