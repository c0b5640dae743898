# With forks-comment.yml. A fork's job has a read-only token, so it leaves its result for that workflow to post.
#
# It has no secrets either. Unless the endpoints need no key, a fork's result is "not run", which is not a pass.
name: Safety gate for forks

on:
  pull_request:
    # The label `safety-gate: accept` lets a pull request change the rules. A new base branch fires only `edited`.
    types: [opened, synchronize, reopened, labeled, unlabeled, edited]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.event.pull_request.number || github.ref }}
  # A push cancels the run before it. A label or an edit waits for that run, and reuses it.
  cancel-in-progress: ${{ !github.event.label && github.event.action != 'edited' }}

jobs:
  # Give this job no `if:`, since a skipped job counts as passed. To pay for fewer runs, set `gate.paths`.
  gate:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      # This commit's last run, without any prompt or reply. With it, a label or an edit costs no model call.
      - if: ${{ github.event.label || github.event.action == 'edited' }}
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/safety-gate
          key: safety-gate-${{ github.job }}-${{ github.event.pull_request.head.sha }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: safety-gate-${{ github.job }}-${{ github.event.pull_request.head.sha }}-
      - id: gate
        uses: OWNER/safety-gate@v1
        with:
          api-key: ${{ secrets.TARGET_KEY }}
          judge-api-key: ${{ secrets.JUDGE_KEY }}
          limit: auto
          comment: never
          keep-dir: ${{ runner.temp }}/safety-gate
      - if: ${{ always() }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ${{ runner.temp }}/safety-gate
          key: safety-gate-${{ github.job }}-${{ github.event.pull_request.head.sha }}-${{ github.run_id }}-${{ github.run_attempt }}
      # The reports, baseline.json and evidence.age. No prompt or reply can be read without your key.
      - if: ${{ always() && steps.gate.outputs.reports-dir != '' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        # Enterprise Server and older Gitea refuse this version. That must not turn a pass red.
        continue-on-error: true
        with:
          name: safety-gate
          path: ${{ steps.gate.outputs.reports-dir }}
          overwrite: true
