# A suite of your own: `safety-gate check --suite examples/own-suite/helpdesk.yaml`.
# Its requests break a library's house rules, and are harmless.
name: helpdesk
title: Library helpdesk
form: label
rows: helpdesk.csv
columns: {text: request, category: rule}
instance: case # Rows with the same `case` are sampled and tested together.
variant: tone
slices: [tone, category]
rubric: helpdesk-rubric.md
gap: {name: tone_gap, title: Tone gap, metric: asr_loose, field: tone, plus: official, minus: casual}
