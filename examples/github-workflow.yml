# Reviews every stack in a pull request, and applies what was reviewed on merge.
# Copy it to .github/workflows/. Each Pulumi.STACK.yaml needs two GitHub environments, STACK-preview and STACK,
# with the variable PULUMI_BACKEND_URL and the secrets named below. Limit STACK to the branch main.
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
  workflow_dispatch:
    inputs:
      stack:
        description: The stack to apply
        required: true
      reviewed:
        description: The fingerprint of the consequences that you accept, from the log of the run that halted
        required: true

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
      !github.event.pull_request ||
      (github.event.pull_request.state == 'open' &&
      (github.event_name == 'pull_request') == (github.event.pull_request.head.repo.full_name == github.repository))
    runs-on: ubuntu-latest
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: list
        env:
          ONLY: ${{ inputs.stack }}
        run: |
          names=$(jq -nc '$ARGS.positional | map(capture("^Pulumi\\.(?<name>\\w[\\w.-]*)\\.yaml$").name)
            | map(select(env.ONLY == "" or . == env.ONLY))' --args Pulumi.*.yaml)
          echo "names=$names" >> "$GITHUB_OUTPUT"

  preview:
    needs: stacks
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.stacks.outputs.names) }}
    runs-on: ubuntu-latest
    environment: ${{ matrix.stack }}-preview
    concurrency:
      group: metalfleet-${{ matrix.stack }}
      cancel-in-progress: false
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
        # 3 means changes that pass the gate.
        run: .venv/bin/metalfleet review "$STACK" --fail-on "$FAIL_ON" > "$RUNNER_TEMP/review.md" || test $? -eq 3
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: review-${{ matrix.stack }}
          path: ${{ runner.temp }}/review.md
          overwrite: true

  # No environment and no secret. Never check out the pull request here.
  fork:
    needs: stacks
    if: github.event_name == 'pull_request_target'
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
            > "$RUNNER_TEMP/review.md" || test $? -eq 3
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: review-${{ matrix.stack }}
          path: ${{ runner.temp }}/review.md
          overwrite: true

  # The only job that may write, and it runs nothing from the repository.
  comment:
    needs: [stacks, preview, fork]
    if: ${{ !cancelled() && github.event.pull_request && needs.stacks.result == 'success' }}
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.stacks.outputs.names) }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    concurrency:
      group: metalfleet-comment-${{ github.event.pull_request.number }}-${{ matrix.stack }}
    steps:
      - uses: actions/download-artifact@v5
        continue-on-error: true
        with:
          name: review-${{ matrix.stack }}
      - id: comment
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          MARKER: "<!-- metalfleet stack=${{ matrix.stack }} reviewed="
        run: |
          test -s review.md || printf '%s\n' "${MARKER}failed -->" "The review did not run; see the job's log." > review.md
          issues="repos/$GITHUB_REPOSITORY/issues"
          id=$(gh api --paginate "$issues/$NUMBER/comments" | jq -rs 'add
            | map(select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARKER)))) | last.id // ""')
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field body=@review.md
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --field body=@review.md
          fi

  up:
    needs: stacks
    if: (github.event_name == 'push' || github.event_name == 'workflow_dispatch') && github.ref == 'refs/heads/main'
    strategy:
      fail-fast: false
      matrix:
        stack: ${{ fromJSON(needs.stacks.outputs.names) }}
    runs-on: ubuntu-latest
    environment: ${{ matrix.stack }}
    permissions:
      contents: read
      pull-requests: read
    concurrency:
      group: metalfleet-${{ matrix.stack }}
      cancel-in-progress: false
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install -r requirements.txt && .venv/bin/metalfleet tools
      # What the comment said at the time of the merge. Without one, only a change with no consequence goes ahead.
      - id: reviewed
        if: github.event_name == 'push'
        env:
          GH_TOKEN: ${{ github.token }}
          MARKER: "<!-- metalfleet stack=${{ matrix.stack }} reviewed="
        run: |
          pull=$(gh api "repos/$GITHUB_REPOSITORY/commits/$GITHUB_SHA/pulls" | jq -c 'map(select(.merged_at)) | first')
          fingerprint=none
          if [ "$pull" != null ]; then
            fingerprint=$(gh api --paginate "repos/$GITHUB_REPOSITORY/issues/$(jq .number <<< "$pull")/comments" |
              jq -rs --argjson pull "$pull" 'add
                | map(select(.user.login == "github-actions[bot]" and .updated_at <= $pull.merged_at)
                  | .body | select(startswith(env.MARKER)) | ltrimstr(env.MARKER) | capture("^(?<it>\\w+) ").it)
                | last // "none"')
          fi
          echo "fingerprint=$fingerprint" >> "$GITHUB_OUTPUT"
      - id: up
        env:
          STACK: ${{ matrix.stack }}
          REVIEWED: ${{ inputs.reviewed || steps.reviewed.outputs.fingerprint }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
        run: exec .venv/bin/metalfleet up "$STACK" --reviewed "$REVIEWED"
