# Add this to .gitlab-ci.yml. Each push gets a dry run, and the manual job submits for review.
# Set MEMORYHUB_URL, MEMORYHUB_TOKEN (masked) and MEMORYHUB_GIT, the git address of MemoryHub, as CI/CD variables.
.memoryhub:
  image: python:3.12
  variables:
    GIT_DEPTH: "0" # The commits tell what changed, and who wrote it.
  before_script:
    - pip install "memoryhub-client[check] @ git+$MEMORYHUB_GIT#subdirectory=memoryhub/client"
  artifacts:
    when: always
    paths: [summary.md]
    reports:
      junit: junit.xml

check-skills:
  extends: .memoryhub
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - mhub check skills --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --markdown summary.md --junit junit.xml

submit-skills:
  extends: .memoryhub
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      when: manual
      allow_failure: true
  script:
    - mhub check skills --submit --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --markdown summary.md --junit junit.xml
