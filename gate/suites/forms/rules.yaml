# The metrics of a suite that rules alone decide, and that declares none.
metrics:
  - {name: violations, title: Rule violations, counts: [{label: [BROKEN]}]}
