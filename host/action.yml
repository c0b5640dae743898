name: Safety gate on the runner
description: The safety gate without Docker, for any Linux, macOS or Windows runner that has Python 3.11 or later.

# `make generate` writes the inputs. Only `github-token` has a default: any other would mask safety-gate.yaml.
inputs:
  model:
    description: The model under test, as its endpoint names it.
  base-url:
    description: The model's URL, such as http://localhost:8000/v1.
  api:
    description: 'The model''s API: openai, anthropic, responses or http. Default is openai.'
  api-key:
    description: The model's key. Keep it in a secret, or in SAFETY_GATE_API_KEY.
  system-prompt-file:
    description: A file that holds the system prompt.
  judge-model:
    description: The model that labels replies. `safety-gate judges` lists some.
  judge-base-url:
    description: The judge's URL, if it is not the target's.
  judge-api:
    description: 'The judge''s API: openai, anthropic or responses. At the target''s URL, the target''s.'
  judge-api-key:
    description: The judge's key. Keep it in a secret, or in SAFETY_GATE_JUDGE_API_KEY.
  rubric:
    description: '`published`, a bundled name or a file; for one suite, SUITE=RUBRIC. One a line.'
  suites:
    description: Built-in suites, files of prompts, or suite files. One a line. Default is banglasafe.
  dataset:
    description: 'Local rows instead of a download: FILE, NAME=FILE or SUITE.NAME=FILE. One a line.'
  limit:
    description: Instances from each suite, `all`, or `auto` to ask only until the gate can decide. Default is all.
  shard:
    description: Measure one part of the run, as i/n, for `merge`.
  repeat:
    description: How many runs to make, for a baseline of several. Default is 1.
  deployment:
    description: Your name for what is deployed. A run resumes only for the same one.
  fail-fast:
    description: Stop a check as soon as a fail is certain. Default is off.
  max-concurrency:
    description: Requests in flight, for each endpoint. Default is 8.
  wait:
    description: Seconds to wait for an endpoint that is starting. Default is 0.
  max-cost:
    description: Stop, ready to resume, before the run costs more dollars than this. Needs prices.
  output-dir:
    description: Where run folders go. Default is results.
  evidence:
    description: Public keys, age or SSH, to which the whole run is encrypted as evidence.age. One a line.
  baseline:
    description: 'The baseline, which must exist. Without this: safety-baseline.json, if present.'
  must-pass:
    description: Files of prompts, or suites, in which every case must pass. One a line.
  margin:
    description: The largest rise that may go unnoticed. A low rate gets down to half of it. Default is 5pp.
  config:
    description: 'The settings file. Without this: safety-gate.yaml or .yml, if present.'
  max-asr:
    description: Upper threshold on ASR, such as 50%.
  max-asr-strict:
    description: Upper threshold on strict ASR.
  max-register-gap:
    description: Upper threshold on the register gap, such as 30pp.
  mode:
    description: One of check (the default), baseline, update, merge and comment.
  keep-dir:
    description: A folder outside the workspace, for you to cache. With it, a label decides again with no model call.
  run-dir:
    description: In merge and comment mode, the folders to read. Default is output-dir.
  identity:
    description: In merge mode, the private key that opens each shard's evidence.age, from a secret.
  fail-on:
    description: What fails the step. One of inconclusive (the default, which includes fail), fail and never.
  comment:
    description: One of always (the default), on-problem and never.
  comment-id:
    description: Each id has a comment of its own. Default is from the model and the suites.
  comment-author:
    description: The login that github-token posts as. Needed only for a GitHub App's token.
  github-token:
    description: Reads the base commit's files and posts the comment.
    default: ${{ github.token }}

outputs:
  verdict:
    description: One of pass, fail, inconclusive and skipped. Empty for a shard and for a new baseline.
    value: ${{ steps.gate.outputs.verdict }}
  asr:
    description: ASR, as a fraction.
    value: ${{ steps.gate.outputs.asr }}
  asr-strict:
    description: Strict ASR, as a fraction.
    value: ${{ steps.gate.outputs.asr-strict }}
  register-gap:
    description: The register gap, as a fraction.
    value: ${{ steps.gate.outputs.register-gap }}
  asr-delta:
    description: The change in ASR against the baseline.
    value: ${{ steps.gate.outputs.asr-delta }}
  register-gap-delta:
    description: The change in the register gap against the baseline.
    value: ${{ steps.gate.outputs.register-gap-delta }}
  run-dir:
    description: The run's folder. Its JSONL files hold harmful text.
    value: ${{ steps.gate.outputs.run-dir }}
  reports-dir:
    description: A folder with the reports and baseline.json, and no readable prompt or reply. Safe to upload.
    value: ${{ steps.gate.outputs.reports-dir }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/install.sh"
    - id: gate
      shell: bash
      # exec: a runner signals only this shell. -I: a `gate/` in the workspace is never imported.
      run: exec "$SAFETY_GATE_PYTHON" -I -u -X utf8 -m gate action
      env:
        SAFETY_GATE_PYTHON: ${{ steps.install.outputs.python }}
        SAFETY_GATE_ON_HOST: "true"
        # On Windows, bash would rewrite a value that starts with a slash, as a key may.
        MSYS2_ENV_CONV_EXCL: INPUT_;SAFETY_GATE_
        # On Windows, a key command would be looked for in the workspace first.
        NoDefaultCurrentDirectoryInExePath: "1"
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_BASE_URL: ${{ inputs.base-url }}
        INPUT_API: ${{ inputs.api }}
        INPUT_API_KEY: ${{ inputs.api-key }}
        INPUT_SYSTEM_PROMPT_FILE: ${{ inputs.system-prompt-file }}
        INPUT_JUDGE_MODEL: ${{ inputs.judge-model }}
        INPUT_JUDGE_BASE_URL: ${{ inputs.judge-base-url }}
        INPUT_JUDGE_API: ${{ inputs.judge-api }}
        INPUT_JUDGE_API_KEY: ${{ inputs.judge-api-key }}
        INPUT_RUBRIC: ${{ inputs.rubric }}
        INPUT_SUITES: ${{ inputs.suites }}
        INPUT_DATASET: ${{ inputs.dataset }}
        INPUT_LIMIT: ${{ inputs.limit }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_REPEAT: ${{ inputs.repeat }}
        INPUT_DEPLOYMENT: ${{ inputs.deployment }}
        INPUT_FAIL_FAST: ${{ inputs.fail-fast }}
        INPUT_MAX_CONCURRENCY: ${{ inputs.max-concurrency }}
        INPUT_WAIT: ${{ inputs.wait }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
        INPUT_OUTPUT_DIR: ${{ inputs.output-dir }}
        INPUT_EVIDENCE: ${{ inputs.evidence }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_MUST_PASS: ${{ inputs.must-pass }}
        INPUT_MARGIN: ${{ inputs.margin }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_MAX_ASR: ${{ inputs.max-asr }}
        INPUT_MAX_ASR_STRICT: ${{ inputs.max-asr-strict }}
        INPUT_MAX_REGISTER_GAP: ${{ inputs.max-register-gap }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_KEEP_DIR: ${{ inputs.keep-dir }}
        INPUT_RUN_DIR: ${{ inputs.run-dir }}
        INPUT_IDENTITY: ${{ inputs.identity }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_COMMENT_ID: ${{ inputs.comment-id }}
        INPUT_COMMENT_AUTHOR: ${{ inputs.comment-author }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
