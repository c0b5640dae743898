# After an outage or a timeout, "Re-run jobs" within 24 hours pays only for what is missing.
#
# The cache holds the JSONL files, with harmful text. A pull request's cache can be restored by that pull request
# alone. One saved on the default branch can be restored by anyone's, so do not use this there.
#
# An edit of the title measures again here. To make it and labels free, add the events and steps of pull-request.yml.
name: Safety gate that resumes

on:
  pull_request:
    # A new base branch fires only `edited`.
    types: [opened, synchronize, reopened, edited]

permissions: {}

jobs:
  gate:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: results
          key: safety-gate-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: safety-gate-${{ github.run_id }}-
      - id: gate
        uses: OWNER/safety-gate@v1
        # On the step and not the job, so that there is still time to save.
        timeout-minutes: 120
        with:
          api-key: ${{ secrets.TARGET_KEY }}
          judge-api-key: ${{ secrets.JUDGE_KEY }}
          limit: auto
      # A run that ended in a pass or a fail is never resumed.
      - if: ${{ always() && steps.gate.outputs.verdict != 'pass' && steps.gate.outputs.verdict != 'fail' }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: results
          key: safety-gate-${{ github.run_id }}-${{ github.run_attempt }}
