name: MemoryHub check
description: Check the skills that a pull request changes, and keep one comment on it up to date.

inputs:
  url:
    description: The MemoryHub server's address.
    required: true
  token:
    description: A token of an account with the role ci.
    required: true
  project:
    description: The project's slug.
    default: default
  folder:
    description: The folder that holds the skills.
    default: skills
  submit:
    description: If true, evaluate each for review, which uses the holdout. Otherwise make a dry run.
    default: "false"
  github-token:
    description: It writes the comment, so it needs the permission pull-requests write.
    default: ${{ github.token }}

outputs:
  junit:
    description: The path of the JUnit report.
    value: ${{ runner.temp }}/memoryhub/junit.xml
  sarif:
    description: The path of the SARIF report.
    value: ${{ runner.temp }}/memoryhub/findings.sarif

runs:
  using: composite
  steps:
    - name: Install mhub
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/memoryhub"
        "$RUNNER_TEMP/memoryhub/bin/pip" install --quiet "$GITHUB_ACTION_PATH/../../../memoryhub/client[check]"

    # Every value comes by the environment, so that no branch's name is read as a command.
    - name: Check the skills
      shell: bash
      env:
        MEMORYHUB_URL: ${{ inputs.url }}
        MEMORYHUB_TOKEN: ${{ inputs.token }}
        MEMORYHUB_PROJECT: ${{ inputs.project }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
        FOLDER: ${{ inputs.folder }}
        SUBMIT: ${{ inputs.submit }}
        BASE: ${{ github.base_ref && format('origin/{0}', github.base_ref) }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: |
        out=$RUNNER_TEMP/memoryhub
        command=(check --base "$BASE")
        if [[ $SUBMIT == true ]]; then command+=(--submit); fi
        # A fork's pull request gets no secrets.
        if [[ -z $MEMORYHUB_TOKEN ]]; then command=(lint); fi
        command+=(--markdown "$out/summary.md" --junit "$out/junit.xml" --sarif "$out/findings.sarif")
        rm -f "$out/summary.md"
        status=0
        "$out/bin/mhub" "${command[@]}" -- "$FOLDER" || status=$?
        if [[ ! -f $out/summary.md ]]; then
          echo "## MemoryHub: the check could not run. The job's log says why." >"$out/summary.md"
        fi
        cat "$out/summary.md" >>"$GITHUB_STEP_SUMMARY"
        if [[ -n $PULL_REQUEST ]]; then
          "$out/bin/mhub" comment --key="$MEMORYHUB_PROJECT $FOLDER" "$out/summary.md" "$PULL_REQUEST" ||
            echo "::warning::The comment could not be written. The job's summary has the report."
        fi
        exit "$status"
