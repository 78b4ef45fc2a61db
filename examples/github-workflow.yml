# Reviews the stacks that a pull request reaches, applies them on merge in the order of promotion.yaml, and looks
# for drift every night. Copy it to .github/workflows/. However many stacks there are, it needs two GitHub environments,
# `preview` and `apply`, with the variable PULUMI_BACKEND_URL and the secrets named below. Limit `apply` to the branch main.
name: metalfleet

on:
  pull_request:
    branches: [main]
    types: [opened, synchronize, reopened, labeled, unlabeled]
  # For forks. It runs the code of main alone, and reads the fork's commit as data.
  pull_request_target:
    branches: [main]
    types: [opened, synchronize, reopened, labeled, unlabeled]
  push:
    branches: [main]
  schedule:
    - cron: "17 4 * * *"
  workflow_dispatch:
    inputs:
      only:
        description: Stages or stacks, with spaces between them. By default, all that are pending
      reviewed:
        description: STACK=FINGERPRINT for the consequences that you accept, from the log of the run that halted

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  # The label `destructive` lets a pull request that wipes disks or deletes data pass.
  FAIL_ON: ${{ contains(github.event.pull_request.labels.*.name, 'destructive') && 'refused' || 'destructive' }}

jobs:
  stacks:
    # A pull request raises both events. One of them is for it.
    if: >-
      github.event.pull_request.state == 'open' &&
      (github.event_name == 'pull_request') == (github.event.pull_request.head.repo.full_name == github.repository)
    runs-on: ubuntu-latest
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt
      - if: github.event_name == 'pull_request_target'
        env:
          GH_TOKEN: ${{ github.token }}
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        run: git -c credential.helper='!gh auth git-credential' fetch --no-recurse-submodules origin "$HEAD_SHA"
      - id: list
        env:
          HEAD_SHA: ${{ github.event_name == 'pull_request' && github.sha || github.event.pull_request.head.sha }}
        run: |
          names=$(.venv/bin/metalfleet stacks --base origin/main --head "$HEAD_SHA" --json)
          echo "names=$names" >> "$GITHUB_OUTPUT"

  preview:
    needs: stacks
    if: >-
      needs.stacks.outputs.names != '[]' &&
      github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.stacks.outputs.names) }}
    runs-on: ubuntu-latest
    environment: preview
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt && .venv/bin/metalfleet tools
      - id: review
        env:
          STACK: ${{ matrix.stack }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
          # Optional: NAME__STAGE takes the place of NAME for the stacks of that stage.
          PULUMI_CONFIG_PASSPHRASE__PROD: ${{ secrets.PULUMI_CONFIG_PASSPHRASE__PROD }}
        # 3 means changes that pass the gate.
        run: .venv/bin/metalfleet review "$STACK" --fail-on "$FAIL_ON" > "$RUNNER_TEMP/$STACK.md" || test $? -eq 3
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: review-${{ matrix.stack }}
          path: ${{ runner.temp }}/${{ matrix.stack }}.md
          overwrite: true

  # No environment and no secret. Never check out the pull request here.
  fork:
    needs: stacks
    if: needs.stacks.outputs.names != '[]' && github.event_name == 'pull_request_target'
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.stacks.outputs.names) }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt
      - env:
          GH_TOKEN: ${{ github.token }}
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        run: git -c credential.helper='!gh auth git-credential' fetch --no-recurse-submodules origin "$HEAD_SHA"
      - id: review
        env:
          STACK: ${{ matrix.stack }}
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        run: |
          base=$(git merge-base HEAD "$HEAD_SHA")
          .venv/bin/metalfleet review "$STACK" --base "$base" --head "$HEAD_SHA" --fail-on "$FAIL_ON" \
            > "$RUNNER_TEMP/$STACK.md" || test $? -eq 3
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: review-${{ matrix.stack }}
          path: ${{ runner.temp }}/${{ matrix.stack }}.md
          overwrite: true

  # The only job that may write, and it runs nothing from the repository.
  comment:
    needs: [stacks, preview, fork]
    if: ${{ !cancelled() && needs.stacks.result == 'success' }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    concurrency:
      group: metalfleet-comment-${{ github.event.pull_request.number }}
    steps:
      - uses: actions/download-artifact@v5
        continue-on-error: true
        with:
          pattern: review-*
          merge-multiple: true
      - id: comment
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          NAMES: ${{ needs.stacks.outputs.names }}
        run: |
          issues="repos/$GITHUB_REPOSITORY/issues"
          ids=$(gh api --paginate "$issues/$NUMBER/comments" | jq -cs 'add
            | map(select(.user.login == "github-actions[bot]")
              | {key: (.body | capture("^<!-- metalfleet stack=(?<it>[^ ]+) reviewed=").it), value: .id}) | from_entries')
          for stack in $(jq -r '.[]' <<< "$NAMES"); do
            test -s "$stack.md" || printf '%s\n' "<!-- metalfleet stack=$stack reviewed=failed -->" \
              "The review of $stack did not run; see the job's log." > "$stack.md"
            id=$(jq -r --arg stack "$stack" '.[$stack] // ""' <<< "$ids")
            if [ -n "$id" ]; then
              gh api --silent --method PATCH "$issues/comments/$id" --field "body=@$stack.md"
            else
              gh api --silent --method POST "$issues/$NUMBER/comments" --field "body=@$stack.md"
            fi
          done
          # The reviews of stacks that the pull request no longer reaches.
          for id in $(jq --argjson names "$NAMES" 'del(.[$names[]])[]' <<< "$ids"); do
            gh api --silent --method DELETE "$issues/comments/$id"
          done

  # The check to require, since the names of the others change with the stacks.
  reviewed:
    name: reviewed (${{ github.event_name }})
    needs: [stacks, preview, fork, comment]
    if: ${{ always() && github.event.pull_request }}
    runs-on: ubuntu-latest
    steps:
      - if: contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')
        run: exit 1

  promote:
    if: (github.event_name == 'push' || github.event_name == 'workflow_dispatch') && github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    environment: apply
    timeout-minutes: 1440
    permissions:
      contents: read
      pull-requests: read
    concurrency:
      group: metalfleet-promote
      cancel-in-progress: false
    steps:
      - id: latest
        if: github.run_attempt != '1'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          if [ "$(gh api "repos/$GITHUB_REPOSITORY/commits/main" | jq -r .sha)" != "$GITHUB_SHA" ]; then
            echo "main has moved on, and this run would undo that. Start a new run." >&2
            exit 1
          fi
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt && .venv/bin/metalfleet tools
      # What the comments said at the time of the merge. Without one, only a change with no consequence goes ahead.
      - id: reviews
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          mkdir "$RUNNER_TEMP/reviews"
          pull=$(gh api "repos/$GITHUB_REPOSITORY/commits/$GITHUB_SHA/pulls" | jq -c 'map(select(.merged_at)) | first')
          if [ "$pull" != null ]; then
            gh api --paginate "repos/$GITHUB_REPOSITORY/issues/$(jq .number <<< "$pull")/comments" |
              jq -rs --argjson pull "$pull" 'add[]
                | select(.user.login == "github-actions[bot]" and .updated_at <= $pull.merged_at)
                | .body | capture("^(?<it><!-- metalfleet stack=[^ ]+ reviewed=[^ ]+ -->)").it' |
              split -l 1 - "$RUNNER_TEMP/reviews/"
          fi
      - id: promote
        env:
          ONLY: ${{ inputs.only }}
          REVIEWED: ${{ inputs.reviewed }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
          PULUMI_CONFIG_PASSPHRASE__PROD: ${{ secrets.PULUMI_CONFIG_PASSPHRASE__PROD }}
        run: |
          read -ra only <<< "$ONLY"
          read -ra reviewed <<< "$REVIEWED"
          exec .venv/bin/metalfleet promote --reviews "$RUNNER_TEMP/reviews" "${reviewed[@]/#/--reviewed=}" -- "${only[@]}"

  drift:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    environment: preview
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt && .venv/bin/metalfleet tools
      - id: status
        env:
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
          PULUMI_CONFIG_PASSPHRASE__PROD: ${{ secrets.PULUMI_CONFIG_PASSPHRASE__PROD }}
        run: .venv/bin/metalfleet status --all | tee "$RUNNER_TEMP/status.txt"
      - if: ${{ !cancelled() }}
        run: sed 's/^/    /' "$RUNNER_TEMP/status.txt" >> "$GITHUB_STEP_SUMMARY"
