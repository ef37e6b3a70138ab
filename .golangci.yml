version: "2"
run:
  timeout: 20m
  build-tags: [cluster, long, vm]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        engine:
          files: ["**/internal/engine/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/strake-k8s/strake/internal/state]
        product:
          files: ["!$test", "!**/sandbox/**", "!**/strake-sandbox/**", "!**/*test/*.go", "!**/bench/**"]
          deny:
            - {pkg: github.com/strake-k8s/strake/internal/sandbox, desc: no simulator ships in the product}
        simulators:
          files: ["**/internal/sandbox/*sim/*.go", "!$test"]
          deny:
            - {pkg: github.com/strake-k8s/strake/internal/provider, desc: a simulator shares no types with its client}
            - {pkg: github.com/aws/aws-sdk-go-v2, desc: a simulator shares no types with its client}
        local:
          files: ["**/internal/provider/local/**"]
          list-mode: lax
          allow:
            - github.com/strake-k8s/strake/internal/provider/local
          deny: [{pkg: github.com/strake-k8s/strake/internal/provider/, desc: no provider imports another}]
        hosts:
          files: ["**/internal/provider/hosts/**"]
          list-mode: lax
          allow:
            - github.com/strake-k8s/strake/internal/provider/hosts
          deny: [{pkg: github.com/strake-k8s/strake/internal/provider/, desc: no provider imports another}]
        ec2:
          files: ["**/internal/provider/aws/ec2/**"]
          list-mode: lax
          allow:
            - github.com/strake-k8s/strake/internal/provider/aws/ec2
            - github.com/strake-k8s/strake/internal/provider/aws$
            - github.com/strake-k8s/strake/internal/provider/aws/role
            - github.com/strake-k8s/strake/internal/provider/aws/vpc
            - github.com/strake-k8s/strake/internal/provider/cloudinit
          deny: [{pkg: github.com/strake-k8s/strake/internal/provider/, desc: no provider imports another}]
        eks:
          files: ["**/internal/provider/aws/eks/**"]
          list-mode: lax
          allow:
            - github.com/strake-k8s/strake/internal/provider/aws/eks
            - github.com/strake-k8s/strake/internal/provider/aws$
            - github.com/strake-k8s/strake/internal/provider/aws/karpenter
            - github.com/strake-k8s/strake/internal/provider/aws/role
            - github.com/strake-k8s/strake/internal/provider/aws/vpc
          deny: [{pkg: github.com/strake-k8s/strake/internal/provider/, desc: no provider imports another}]
        upcloud:
          files: ["**/internal/provider/upcloud/**"]
          list-mode: lax
          allow:
            - github.com/strake-k8s/strake/internal/provider/upcloud
            - github.com/strake-k8s/strake/internal/provider/cloudinit
          deny: [{pkg: github.com/strake-k8s/strake/internal/provider/, desc: no provider imports another}]
        decort:
          files: ["**/internal/provider/decort/**"]
          list-mode: lax
          allow:
            - github.com/strake-k8s/strake/internal/provider/decort
          deny: [{pkg: github.com/strake-k8s/strake/internal/provider/, desc: no provider imports another}]
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/strake-k8s/strake]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
