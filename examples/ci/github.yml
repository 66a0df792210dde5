# Copy this to .github/workflows/skills.yml. Each push gets a dry run, and the label "review" submits for review.
name: Skills

on:
  pull_request:
    types: [opened, reopened, synchronize, labeled]

permissions:
  contents: read
  pull-requests: write

concurrency: skills-${{ github.ref }}-${{ github.event.label.name }}

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The commits tell what changed, and who wrote it.
      # Put the repository that you installed MemoryHub from in place of OWNER/memoryhub.
      - uses: OWNER/memoryhub/.github/actions/check@main
        with:
          url: ${{ vars.MEMORYHUB_URL }}
          token: ${{ secrets.MEMORYHUB_TOKEN }}
          submit: ${{ github.event.label.name == 'review' }}
