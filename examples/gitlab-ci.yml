# Set these variables in the project. Mask the secret ones, and protect none: merge requests would not get them.
#   GATE_IMAGE                 the image, as published by a release or built from the Dockerfile
#   SAFETY_GATE_API_KEY        the target's key
#   SAFETY_GATE_JUDGE_API_KEY  the judge's key
#   SAFETY_GATE_GITLAB_TOKEN   an access token with the scope `api` and the role Reporter: the project's, or that of a
#                              separate account. Not your own, since anyone who can run a pipeline can read it.
safety-gate:
  # Every pipeline has this stage, and GitLab makes none for it alone. So the job joins the pipelines that you have,
  # and never starts a merge request pipeline without your tests.
  stage: .post
  needs: []
  # A default `before_script`, cache or service is not meant for this image.
  inherit:
    default: [tags]
  image:
    name: $GATE_IMAGE
    # GitLab needs a shell for the script.
    entrypoint: [""]
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    # For projects that merge on a branch's pipeline. If yours always has one for the merge request, delete the rest.
    - if: $CI_COMMIT_BRANCH == null || $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH || $CI_PIPELINE_SOURCE == "schedule"
      when: never
    - if: $CI_OPEN_MERGE_REQUESTS
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_REF_PROTECTED == "false"
  script:
    - safety-gate gitlab
  artifacts:
    when: always
    # Not all of results/: its JSONL files hold harmful text.
    paths:
      - results/*/reports/
    reports:
      junit: results/*/reports/junit.xml
