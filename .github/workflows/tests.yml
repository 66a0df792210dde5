name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { machine: ubuntu-24.04, python: "3.11" }
          - { machine: ubuntu-24.04-arm, python: "3.13" }
          - { machine: macos-15, python: "3.14" }
    runs-on: ${{ matrix.machine }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ hashFiles('memoryhub/llm/builtin/pinned.py') }}
      - name: Let the runner's sandbox make its namespaces
        if: runner.os == 'Linux'
        run: |
          sudo apt-get -qq update && sudo apt-get -qq --yes install bubblewrap fonts-wqy-microhei
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make .venv/installed-dev && .venv/bin/playwright install --with-deps --no-shell chromium
      - run: make lint && .venv/bin/python manage.py makemigrations --check --dry-run
      - run: make test

  wheels:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: pipx install uv && .ci/wheels

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the image, and start every service
        run: |
          printf 'MEMORYHUB_SECRET_KEY=%s\nPOSTGRES_PASSWORD=%s\n' "$(openssl rand -hex 32)" "$(openssl rand -hex 32)" >.env
          docker compose up --build --detach --wait --wait-timeout 300 web worker beat model
      - name: Use it
        run: |
          docker compose exec -T web memoryhub manage add_user admin --role admin
          docker compose exec -T web memoryhub manage add_user agent --role agent
          token=$(docker compose exec -T web memoryhub manage add_token agent | tail -n 1)
          curl --fail --header "Authorization: Bearer $token" http://127.0.0.1:8000/api/v1/projects/default/harness/
          curl --fail --location --output /dev/null http://127.0.0.1:8000/
      - if: failure()
        run: docker compose logs
