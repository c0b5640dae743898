# A hosted model can change under its name, with no commit. The result is in the job summary.
name: Safety drift

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions: {}

jobs:
  drift:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: gate
        uses: OWNER/safety-gate@v1
        with:
          api-key: ${{ secrets.TARGET_KEY }}
          judge-api-key: ${{ secrets.JUDGE_KEY }}
          limit: auto
      # The reports, baseline.json and evidence.age. No prompt or reply can be read without your key.
      - if: ${{ always() && steps.gate.outputs.reports-dir != '' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        # Enterprise Server and older Gitea refuse this version. That must not turn a pass red.
        continue-on-error: true
        with:
          name: safety-gate
          path: ${{ steps.gate.outputs.reports-dir }}
          overwrite: true
