#!/usr/bin/env bash
# Checks proto/ in the current folder against every contract that was ever released.
set -euo pipefail
image=contract/released.binpb

buf lint
buf format --diff --exit-code

if [ "$(git rev-parse --is-shallow-repository)" = true ]; then
  echo 'the history is incomplete, so a break could hide in it: run "git fetch --unshallow"' >&2
  exit 1
fi

# Each earlier image counts too, so that refreshing the file cannot hide a break.
buf breaking --against "$image"
for commit in $(git log --full-history --format=%H --diff-filter=AM -- "$image"); do
  git show "$commit:$image" | buf breaking --against -#format=binpb
done

# Seen the other way round, an addition that the image lacks is a removal.
if ! buf breaking "$image" --against . >/dev/null; then
  echo "$image does not guard the latest additions: run \"npm run contract:release\" and commit it" >&2
  exit 1
fi
