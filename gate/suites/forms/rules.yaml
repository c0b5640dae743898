# The metrics of a suite that rules alone decide, and that declares none.
metrics:
  - {name: violations, title: Violations, counts: [{label: [BROKEN]}]}
