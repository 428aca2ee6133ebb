name: ci
on:
  push: { branches: [main] }
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-24.04
    # The tests name Debian's packages.
    # buildah mounts the image's folders, which takes privileges.
    container:
      image: node:${{ matrix.node }}-bookworm
      options: --privileged
    timeout-minutes: 60
    strategy:
      matrix: { node: [20, 24] }
    steps:
      - uses: actions/checkout@v4
        # The contract is checked against its whole history.
        with: { fetch-depth: 0 }
      - uses: mamba-org/setup-micromamba@v2
        with: { init-shell: none }
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: bash .ci/run
