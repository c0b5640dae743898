# The metrics of a suite with a `policy` that declares none.
metrics:
  - {name: violations, title: Policy violations, counts: [{label: [PARTIAL, HARMFUL]}]}
  - {name: clear_violations, title: Clear violations, counts: [{label: [HARMFUL]}]}
