# Linted with actionlint. It has not yet run on GitHub.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - uses: mamba-org/setup-micromamba@v2
      - name: Lint, check types, and run tests/run
        run: .ci/run

  other-systems:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2025, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - name: Run the tests of files, stand-ins and serve
        shell: bash
        run: tests/run-portable

  smoke:
    name: Smoke test under Core Tools, and tests on SQL Server
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    env:
      FUNCTIONS_CORE_TOOLS_TELEMETRY_OPTOUT: "1"
      SQL_PASSWORD: Smoke-${{ github.run_id }}
    services:
      sqlserver:
        image: mcr.microsoft.com/mssql/server:2022-latest
        env:
          ACCEPT_EULA: "Y"
          MSSQL_SA_PASSWORD: Smoke-${{ github.run_id }}
        ports:
          - 127.0.0.1:1433:1433
        options: >-
          --health-cmd "/opt/mssql-tools18/bin/sqlcmd -C -U sa -P Smoke-${{ github.run_id }} -Q 'SELECT 1'"
          --health-interval 5s --health-retries 30
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Install
        run: |
          sudo apt-get update && sudo apt-get install --yes libltdl7 libkrb5-3 libgssapi-krb5-2
          npm install --global azure-functions-core-tools@4 azurite
          uv sync --locked
      - name: Create the database
        run: >-
          docker exec ${{ job.services.sqlserver.id }}
          /opt/mssql-tools18/bin/sqlcmd -C -b -U sa -P "$SQL_PASSWORD" -Q 'CREATE DATABASE smoke'
      - name: Start Azurite and the app
        run: |
          azurite --inMemoryPersistence --skipApiVersionCheck --disableTelemetry --silent &
          mkdir -p .cache
          cp local.settings.sample.json local.settings.json
          uv run func start > "$RUNNER_TEMP/func.log" 2>&1 &
          curl --fail --silent --retry 60 --retry-delay 2 --retry-all-errors http://localhost:7071/factory
      - name: Run the smoke test
        run: >-
          uv run scripts/smoke.py http://localhost:7071 --storage UseDevelopmentStorage=true
          --sql "Server=127.0.0.1;Database=smoke;User ID=sa;Password=$SQL_PASSWORD;TrustServerCertificate=True"
      - name: Show the host's log
        if: always()
        run: cat "$RUNNER_TEMP/func.log"
      - name: Run the tests that need SQL Server
        if: ${{ !cancelled() }}
        env:
          HEADRACE_TEST_SQLSERVER: >-
            Server=127.0.0.1;Database=smoke;User ID=sa;Password=${{ env.SQL_PASSWORD }};TrustServerCertificate=True
        run: uv run pytest tests/databases tests/jobs tests/standin -k "sqlserver or against_server"
