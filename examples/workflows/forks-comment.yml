# Posts the result of forks-check.yml. This job can write, so it checks nothing out and runs nothing from the
# artifact: the comment is rendered anew from validated figures. It works once it is on the default branch.
name: Safety gate comment

on: # zizmor: ignore[dangerous-triggers] the artifact is only read as data
  workflow_run:
    workflows: [Safety gate for forks]
    types: [completed]

permissions: {}

jobs:
  comment:
    if: ${{ contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion) }}
    runs-on: ubuntu-latest
    permissions:
      actions: read
      pull-requests: write
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: safety-gate
          path: result
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: OWNER/safety-gate@v1
        with:
          mode: comment
          run-dir: result
          # The pull request's own check carries the verdict.
          fail-on: never
