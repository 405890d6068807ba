# Runs the suite on macOS and Windows, and drives the real launchctl and schtasks, for which it has stand-ins.
name: macOS and Windows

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
  suite:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the tests of upgrades check out the last release
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # The tests look for the program beside their Python, as it is in a virtual environment.
      - name: Install
        run: |
          python -m venv .venv
          bin=.venv/bin
          [[ -d $bin ]] || bin=.venv/Scripts
          "$bin/python" -m pip install -e ".[dev]"
          echo "BIN=$bin" >>"$GITHUB_ENV"
      # Where CI is true, a test that lacks Linux's schedulers or a server fails. Here it is to be skipped.
      - name: Test
        run: CI=false "$BIN/python" -m pytest -n auto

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
          for cron in "*/7 * * * *" "*/5 9-17 * * 1-5" "0 0 13 * 5" "0 8 * 6 1" "0 0 31 * *" \
            "0 18 L * *" "0 9 * * 2#2,5L" "0 0 */2 * 1" "* * * * *"; do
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

      - name: A tick in another zone fails, and its alert reaches a webhook and a command
        working-directory: ${{ env.SHOP }}
        run: |
          cat >hook.py <<'EOF'
          import http.server, pathlib, shutil, sys

          class Hook(http.server.BaseHTTPRequestHandler):
              def do_POST(self):
                  body = self.rfile.read(int(self.headers["Content-Length"]))
                  self.send_response(204)
                  self.end_headers()
                  pathlib.Path("posted").write_bytes(body)

          if sys.argv[1] == "command":
              with open("told", "wb") as told:
                  shutil.copyfileobj(sys.stdin.buffer, told)
          else:
              server = http.server.HTTPServer(("127.0.0.1", 0), Hook)
              pathlib.Path("ondatra.toml").write_text(
                  f"[alerts]\nwebhook = 'http://localhost:{server.server_port}/'\n"
                  f"command = ['{sys.executable}', 'hook.py', 'command']\n"
              )
              server.timeout = 240
              server.handle_request()
          EOF
          ondatrasql schedule suspend
          rm -f ondatra.toml
          python hook.py webhook &
          until [[ -s ondatra.toml ]]; do sleep 1; done
          echo "SELECT missing" >models/broken.sql
          ondatrasql schedule "*/2 * * * *" --timezone Asia/Kathmandu
          wait
          sleep 10
          grep broken posted
          grep broken told
          ondatrasql schedule suspend
          rm models/broken.sql ondatra.toml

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
