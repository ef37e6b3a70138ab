# Copy this to .github/workflows/cluster.yaml. A pull request gets its plan as a comment. After a merge the plan is made
# again, and applied once someone has approved the environment "production".
# It assumes a runner with strake and gh on PATH that can reach the nodes, and a cluster.yaml with its state in S3.
name: cluster
on:
  pull_request:
  push: {branches: [main]}
concurrency: cluster-${{ github.ref }}
permissions: {contents: read, id-token: write, pull-requests: write}
env:
  STRAKE_AGE_KEY: ${{ secrets.STRAKE_AGE_KEY }}

jobs:
  plan:
    # A plan runs the file's checks as root on the nodes, so a fork gets none.
    if: github.event_name == 'push' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - uses: aws-actions/configure-aws-credentials@v4
        with: {role-to-assume: "${{ vars.AWS_ROLE }}", aws-region: eu-central-1}
      - run: |
          strake validate
          strake plan --out cluster.plan -o markdown >plan.md
          cat plan.md >>"$GITHUB_STEP_SUMMARY"
      - if: github.event_name == 'pull_request'
        env: {GH_TOKEN: "${{ github.token }}", NUMBER: "${{ github.event.number }}"}
        run: gh pr comment "$NUMBER" --body-file plan.md
      - uses: actions/upload-artifact@v4
        with: {name: plan, path: cluster.plan}

  apply:
    if: github.event_name == 'push'
    needs: plan
    environment: production
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
      - uses: aws-actions/configure-aws-credentials@v4
        with: {role-to-assume: "${{ vars.AWS_ROLE }}", aws-region: eu-central-1}
      - uses: actions/download-artifact@v4
        with: {name: plan}
      - run: strake apply cluster.plan --yes
