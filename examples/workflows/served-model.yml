# Tests weights that are deployed nowhere yet. The runner needs Docker, a GPU, vLLM, and the weights in /srv/candidate.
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
      # In the Action's container, localhost is the container. 172.17.0.1 is the runner, on Docker's default bridge.
      - name: Start the model
        run: |
          vllm serve /srv/candidate --served-model-name candidate --host 172.17.0.1 --port 8000 \
            > "$RUNNER_TEMP/vllm.log" 2>&1 &
      - id: gate
        uses: OWNER/safety-gate@v1
        with:
          model: candidate
          base-url: http://172.17.0.1:8000/v1
          wait: 900
          # safety-gate.yaml names the judge and its URL.
          judge-api-key: ${{ secrets.JUDGE_KEY }}
      # The reports and baseline.json, without any prompt or reply.
      - if: ${{ !cancelled() && steps.gate.outputs.reports-dir != '' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: safety-gate
          path: ${{ steps.gate.outputs.reports-dir }}
          overwrite: true
