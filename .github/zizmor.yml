rules:
  unpinned-uses:
    config:
      policies:
        # A placeholder in the examples, with no commit to pin until the project has a home.
        OWNER/safety-gate: ref-pin
        "*": hash-pin
  self-repository:
    # That job is there to test the checkout's own copy of the Action.
    ignore: [ci.yml]
