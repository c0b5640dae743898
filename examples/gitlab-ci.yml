# The command line in GitLab CI. Set these variables in the project:
#   GATE_IMAGE                                      the image, as published by a release or built from the Dockerfile
#   SAFETY_GATE_API_KEY, SAFETY_GATE_JUDGE_API_KEY  masked
#
# Unlike the Action, this reads safety-gate.yaml and safety-baseline.json from the merge request's own checkout.
# Guard both with CODEOWNERS.
safety-gate:
  image:
    name: $GATE_IMAGE
    # GitLab needs a shell for the script.
    entrypoint: [""]
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - safety-gate check
  artifacts:
    when: always
    # Not all of results/: its JSONL files hold harmful text.
    paths:
      - results/*/report.html
      - results/*/summary.md
      - results/*/baseline.json
    reports:
      junit: results/*/junit.xml
