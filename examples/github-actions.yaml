# Evaluates an agent each Monday, and fails when it has got worse. Copy it to .github/workflows/.
# It needs the variable HARDBANK_PACKAGE, which is what pip installs hardbank from, and the secret AGENT_URL.
name: Weekly evaluation

on:
  schedule:
    - cron: "0 6 * * 1"
    - cron: "0 6 * * 4" # Only reads the cache, since GitHub removes one that is unread for 7 days.
  workflow_dispatch:
    inputs:
      first_period:
        description: Start with no history
        type: boolean
        default: false
      accept:
        description: A failed campaign's id, to accept it as the new level
        type: string

permissions:
  contents: read

concurrency: hardbank # Two runs at once would each save a home without the other's period.

jobs:
  evaluate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4

      - uses: actions/cache/restore@v4
        with:
          path: .hardbank
          key: hardbank-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: hardbank-

      - name: Require the history, since any first period passes
        if: ${{ !inputs.first_period }}
        run: test -d .hardbank

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - run: pip install "$HARDBANK_PACKAGE"
        env:
          HARDBANK_PACKAGE: ${{ vars.HARDBANK_PACKAGE }}

      - name: Accept a new level
        if: ${{ inputs.accept }}
        run: hardbank baseline accept "$CAMPAIGN"
        env:
          CAMPAIGN: ${{ inputs.accept }}

      - name: Evaluate
        if: ${{ github.event.schedule != '0 6 * * 4' }}
        run: hardbank evaluate bank.csv --target my-agent --solver "$AGENT_URL" --fail-on-regression
        env:
          AGENT_URL: ${{ secrets.AGENT_URL }}

      # Unlike actions/cache, this also saves after a failure. A period that failed must be remembered.
      - uses: actions/cache/save@v4
        if: ${{ always() && hashFiles('.hardbank/*.db') != '' }}
        with:
          path: .hardbank
          key: hardbank-${{ github.run_id }}-${{ github.run_attempt }}
