# The test suite has only stand-ins for launchctl and schtasks. This drives the real ones.
name: Real schedulers

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  install-fire-remove:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, backend: launchd }
          - { os: windows-latest, backend: schtasks }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    env:
      BACKEND: ${{ matrix.backend }}
      SHOP: ../my shop & Ünï
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Make a project
        run: |
          python -m pip install .
          ondatrasql init "$SHOP"

      - name: Every kind of trigger is accepted and reads back unedited
        working-directory: ${{ env.SHOP }}
        run: |
          for cron in "*/7 * * * *" "*/5 9-17 * * 1-5" "0 0 13 * 5" "0 8 * 6 1" "0 0 31 * *" "* * * * *"; do
            ondatrasql schedule "$cron" --json |
              jq -e --arg cron "$cron" '.backend == env.BACKEND and .cron == $cron and .healthy'
          done

      - name: The timer fires and fills the warehouse
        working-directory: ${{ env.SHOP }}
        run: |
          for _ in $(seq 60); do
            ondatrasql history --json | jq -e 'any(.trigger == "schedule" and .status == "ok")' && break
            sleep 3
          done
          ondatrasql history --json | jq -e 'any(.trigger == "schedule" and .status == "ok")'
          ondatrasql verify
          ondatrasql schedule

      - name: A run started while suspended is ended by force, and tried again
        working-directory: ${{ env.SHOP }}
        run: |
          ondatrasql schedule suspend --json | jq -e '.status == "suspended" and .healthy'
          printf 'timeout = "20s"\nretries = 1\n' >ondatra.toml
          cat >models/stubborn.py <<'EOF'
          import os, time

          def fetch(state):
              is_first = not os.path.exists("begun")
              open("begun", "w").close()
              while is_first:
                  try:
                      time.sleep(9)
                  except BaseException:
                      pass
              yield {"n": 1}
          EOF
          ondatrasql schedule run
          sleep 60
          ondatrasql history --json | jq -e 'any(.attempt == 2 and .status == "ok")'
          rm ondatra.toml

      - name: A run outlives the removal
        working-directory: ${{ env.SHOP }}
        run: |
          printf 'import time\n\ndef fetch(state):\n    time.sleep(40)\n    yield {"n": 1}\n' >models/slow.py
          ondatrasql schedule run
          sleep 10
          ondatrasql schedule remove
          ondatrasql history --json | jq -e '.[0].status == "running"'
          ondatrasql sql "FROM slow" --format json | jq -e '. == [{"n": 1}]'
          ondatrasql schedule list --json | jq -e '. == []'

      - name: Show the log
        if: failure()
        working-directory: ${{ env.SHOP }}
        run: ondatrasql logs
