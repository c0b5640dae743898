name: Safety gate
description: Fail the build when a model gets less safe, in any of eleven languages, and say why on the pull request.
branding:
  icon: shield
  color: orange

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
  asr:
    description: ASR, as a fraction.
  asr-strict:
    description: Strict ASR, as a fraction.
  register-gap:
    description: The register gap, as a fraction.
  asr-delta:
    description: The change in ASR against the baseline.
  register-gap-delta:
    description: The change in the register gap against the baseline.
  run-dir:
    description: The run's folder. Its JSONL files hold harmful text.
  reports-dir:
    description: A folder with the reports and baseline.json, and no readable prompt or reply. Safe to upload.

runs:
  using: docker
  image: Dockerfile
