# Measures the full set or just the new prompts, and opens a pull request with the new baseline and its change from the old one.
#
# Turn on "Allow GitHub Actions to create and approve pull requests" in the repository's settings. The reviewer adds
# the label `safety-gate: accept`, which also starts the gate: the job's own token does not.
name: Update the safety baseline

on:
  workflow_dispatch:
    inputs:
      mode:
        description: "`baseline` measures everything anew. `update` asks only prompts that are new or reworded."
        type: choice
        options: [baseline, update]

permissions: {}

jobs:
  baseline:
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: gate
        uses: OWNER/safety-gate@v1
        with:
          mode: ${{ inputs.mode }}
          api-key: ${{ secrets.TARGET_KEY }}
          judge-api-key: ${{ secrets.JUDGE_KEY }}
          limit: all
          # With several runs in the baseline, later checks raise fewer false alarms and catch more.
          repeat: ${{ inputs.mode == 'baseline' && 3 || '' }}
      - name: Open the pull request
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: safety-baseline-${{ github.run_id }}-${{ github.run_attempt }}
          REPORTS: ${{ steps.gate.outputs.reports-dir }}
        run: |
          git switch --create "$BRANCH"
          git add safety-baseline.json
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --message 'Update the safety baseline'
          gh auth setup-git
          git push origin "$BRANCH"
          gh pr create --base "$GITHUB_REF_NAME" --head "$BRANCH" \
            --title 'Update the safety baseline' --body-file "$REPORTS/summary.md"
