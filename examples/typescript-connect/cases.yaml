cases:
  - { name: a known key logs in, token: key_example-only, expect: authenticated, user: build-robot, groups: [api-keys] }
  - { name: an unknown key is rejected, token: key_unknown, expect: rejected }
  - { name: other tokens are left alone, token: something-else, expect: abstain }
