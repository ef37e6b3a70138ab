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
        plan:
          files: ["**/internal/cluster/plan/*.go", "!$test"]
          list-mode: strict
          allow:
            - cmp
            - crypto/sha256
            - errors
            - fmt
            - maps
            - net/netip
            - slices
            - strconv
            - strings
            - time
            - k8s.io/apimachinery/pkg/util/version
            - github.com/strake-k8s/strake/api/v1
            - github.com/strake-k8s/strake/internal/cluster/model
            - github.com/strake-k8s/strake/internal/config$
            - github.com/strake-k8s/strake/internal/engine
            - github.com/strake-k8s/strake/internal/node/apiaddress$
            - github.com/strake-k8s/strake/internal/node/host$
            - github.com/strake-k8s/strake/internal/node/kubeadm$
            - github.com/strake-k8s/strake/internal/node/podnet$
            - github.com/strake-k8s/strake/internal/node/stage$
            - github.com/strake-k8s/strake/internal/provider$
            - github.com/strake-k8s/strake/internal/release$
        model:
          files: ["**/internal/cluster/model/*.go", "!$test"]
          deny:
            - {pkg: os, desc: the model does no I/O}
            - {pkg: github.com/strake-k8s/strake/internal/cluster/, desc: the model is below the rest of cluster}
            - {pkg: github.com/strake-k8s/strake/internal/node/remote, desc: the model does no I/O}
            - {pkg: github.com/strake-k8s/strake/internal/state, desc: the model does no I/O}
        interfaces:
          files: ["**/internal/**", "!$test", "!**/internal/cli/**", "!**/internal/sandbox/**", "!**/*test/*.go"]
          deny:
            - {pkg: github.com/strake-k8s/strake/internal/cli, desc: what the CLI shares with others belongs in app}
        commands:
          files: ["**/internal/cli/**", "**/internal/tfprovider/**", "!$test", "!**/*test/*.go"]
          deny:
            - {pkg: github.com/strake-k8s/strake/internal/cluster/, desc: commands go through app and cluster}
        terraform:
          files: ["**/internal/**", "!$test", "!**/internal/tfprovider/**"]
          deny:
            - {pkg: github.com/strake-k8s/strake/internal/tfprovider, desc: what Terraform shares with others belongs in app}
        kube:
          files: ["**/internal/kube/**", "!$test"]
          deny:
            - {pkg: github.com/strake-k8s/strake/internal/node, desc: clients take a dialer and know no SSH}
            - {pkg: github.com/strake-k8s/strake/internal/cluster, desc: clients are below cluster}
            - {pkg: github.com/strake-k8s/strake/internal/provider, desc: clients know no provider}
        strake-node:
          files: ["**/cmd/strake-node/*.go", "**/internal/node/*/agent/*.go", "**/internal/node/{apiclient,podnet/policy,rpc,system}/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/strake-k8s/strake/internal/config/cron
            - github.com/strake-k8s/strake/internal/kube/backup/archive
            - github.com/strake-k8s/strake/internal/node/apiaddress/agent
            - github.com/strake-k8s/strake/internal/node/apiclient
            - github.com/strake-k8s/strake/internal/node/approver/agent
            - github.com/strake-k8s/strake/internal/node/backup/agent
            - github.com/strake-k8s/strake/internal/node/diagnose/agent
            - github.com/strake-k8s/strake/internal/node/ecr/agent
            - github.com/strake-k8s/strake/internal/node/podnet/policy
            - github.com/strake-k8s/strake/internal/node/apiproxy/agent
            - github.com/strake-k8s/strake/internal/node/disk/agent
            - github.com/strake-k8s/strake/internal/node/host/agent
            - github.com/strake-k8s/strake/internal/node/kubeadm/agent
            - github.com/strake-k8s/strake/internal/node/podnet/agent
            - github.com/strake-k8s/strake/internal/node/probe/agent
            - github.com/strake-k8s/strake/internal/node/rpc
            - github.com/strake-k8s/strake/internal/node/stage/agent
            - github.com/strake-k8s/strake/internal/node/stage/ctr
            - github.com/strake-k8s/strake/internal/node/system
            - github.com/strake-k8s/strake/internal/release/bundle/checksum
          deny:
            - {pkg: github.com/strake-k8s/strake/, desc: strake-node is sent to every host and stays small}
            - {pkg: k8s.io/client-go, desc: strake-node is sent to every host and stays small}
        providers:
          files: ["**/internal/provider/**", "!$test", "!**/*test/*.go"]
          deny:
            - {pkg: github.com/strake-k8s/strake/internal/cluster, desc: providers are below cluster}
        product:
          files: ["!$test", "!**/sandbox/**", "!**/strake-sandbox/**", "!**/*test/*.go", "!**/bench/**", "!**/testenv/**", "!**/test/**"]
          deny:
            - {pkg: github.com/strake-k8s/strake/internal/testenv, desc: no test helper ships in the product}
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
            - github.com/strake-k8s/strake/internal/provider/cost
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
            - github.com/strake-k8s/strake/internal/provider/cost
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
            - github.com/strake-k8s/strake/internal/provider/cost
            - github.com/strake-k8s/strake/internal/provider/cloudinit
          deny: [{pkg: github.com/strake-k8s/strake/internal/provider/, desc: no provider imports another}]
        decort:
          files: ["**/internal/provider/decort/**"]
          list-mode: lax
          allow:
            - github.com/strake-k8s/strake/internal/provider/decort
            - github.com/strake-k8s/strake/internal/provider/cost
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
