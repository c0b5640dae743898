# Tests weights that are deployed nowhere yet. The runner needs Python, a GPU, vLLM, and the weights in /srv/candidate.
name: Safety gate for new weights

on: workflow_dispatch

permissions: {}

jobs:
  gate:
    runs-on: [self-hosted, linux]
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Start the model
        run: |
          vllm serve /srv/candidate --served-model-name candidate --host 127.0.0.1 --port 8000 \
            > "$RUNNER_TEMP/vllm.log" 2>&1 &
      - id: gate
        # The host action, since in a container 127.0.0.1 is the container.
        uses: OWNER/safety-gate/host@v1
        with:
          model: candidate
          base-url: http://127.0.0.1:8000/v1
          wait: 900
          limit: auto
          # safety-gate.yaml names the judge and its URL.
          judge-api-key: ${{ secrets.JUDGE_KEY }}
      # The reports, baseline.json and evidence.age. No prompt or reply can be read without your key.
      - if: ${{ always() && steps.gate.outputs.reports-dir != '' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        # Enterprise Server and older Gitea refuse this version. That must not turn a pass red.
        continue-on-error: true
        with:
          name: safety-gate
          path: ${{ steps.gate.outputs.reports-dir }}
          overwrite: true
