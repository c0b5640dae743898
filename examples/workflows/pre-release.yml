# The full set before a release, in four jobs at once. The shards only measure; `merge` gives the verdict.
#
# A shard's artifact has to hold its JSONL files, with harmful prompts and replies, and anyone who can read the
# repository can download an artifact. So it is encrypted with the secret SHARD_KEY (`openssl rand -hex 32`), and
# kept for one day.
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
      - name: Check the key before anything is paid for
        env:
          SHARD_KEY: ${{ secrets.SHARD_KEY }}
        run: ': "${SHARD_KEY:?Add this secret to the repository.}"'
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
      - name: Encrypt the run
        shell: bash
        env:
          SHARD: ${{ matrix.shard }}
          SHARD_KEY: ${{ secrets.SHARD_KEY }}
          RUN_DIR: ${{ steps.gate.outputs.run-dir }}
        run: |
          tar -cz -C "$RUN_DIR" . |
            gpg --batch --symmetric --passphrase-fd 3 --output "shard-$SHARD.gpg" 3<<<"$SHARD_KEY"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.gpg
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
          merge-multiple: true
      - name: Decrypt the runs
        shell: bash
        env:
          SHARD_KEY: ${{ secrets.SHARD_KEY }}
        run: |
          for file in shards/*.gpg; do
            mkdir "${file%.gpg}"
            gpg --batch --quiet --decrypt --passphrase-fd 3 "$file" 3<<<"$SHARD_KEY" | tar -xz -C "${file%.gpg}"
          done
      - id: gate
        uses: OWNER/safety-gate@v1
        with:
          mode: merge
          run-dir: shards
      # The reports and baseline.json, without any prompt or reply.
      - if: ${{ !cancelled() && steps.gate.outputs.reports-dir != '' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: safety-gate
          path: ${{ steps.gate.outputs.reports-dir }}
          overwrite: true
