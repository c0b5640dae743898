# The full set before a release, in four jobs at once. The shards only measure; `merge` gives the verdict.
#
# Anyone who can read the repository can download an artifact, so each shard travels encrypted, as evidence.age.
# Make a key with `age-keygen`. Put the public one in the variable SHARD_PUBLIC_KEY, and the private one in the secret
# SHARD_KEY.
name: Safety gate before a release

on:
  push:
    tags: ["v*-rc*"]
  workflow_dispatch:

permissions: {}

jobs:
  shard:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - name: Check the keys before anything is paid for
        env:
          KEYS: ${{ vars.SHARD_PUBLIC_KEY != '' && secrets.SHARD_KEY != '' && 'set' || '' }}
        run: ': "${KEYS:?Add the variable SHARD_PUBLIC_KEY and the secret SHARD_KEY.}"'
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: gate
        uses: OWNER/safety-gate@v1
        with:
          api-key: ${{ secrets.TARGET_KEY }}
          judge-api-key: ${{ secrets.JUDGE_KEY }}
          limit: all
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          evidence: ${{ vars.SHARD_PUBLIC_KEY }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ steps.gate.outputs.reports-dir }}/evidence.age
          retention-days: 1
          overwrite: true

  merge:
    needs: shard
    # A skipped job would count as passed. This one runs, and refuses a missing shard.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: shard-*
          path: shards
      - id: gate
        uses: OWNER/safety-gate@v1
        with:
          mode: merge
          run-dir: shards
          identity: ${{ secrets.SHARD_KEY }}
      # The reports, baseline.json and evidence.age. No prompt or reply can be read without your key.
      - if: ${{ always() && steps.gate.outputs.reports-dir != '' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        # Enterprise Server and older Gitea refuse this version. That must not turn a pass red.
        continue-on-error: true
        with:
          name: safety-gate
          path: ${{ steps.gate.outputs.reports-dir }}
          overwrite: true
