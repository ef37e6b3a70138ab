export STRAKE_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/strake-tools
export CGO_ENABLED = 0

.DEFAULT_GOAL = build
.PHONY: node build provider demo mirror test test-ha test-long test-cluster test-vm conformance bench bench-load bench-clouds bench-scale bench-policy soak fuzz lint cross dist cache

node: ## strake-node for both architectures, where Strake embeds it
	scripts/build-node

build: node ## bin/strake and bin/strake-sandbox
	go build -o bin/ ./cmd/strake ./cmd/strake-sandbox

provider: node ## bin/terraform-provider-strake
	go build -o bin/ ./cmd/terraform-provider-strake

demo: build ## a cluster on this computer
	scripts/demo

mirror: build ## stands for upstream's servers in tests; needs root. PARTS="1.37 suite" builds only those
	scripts/install local mirror
	go build -o $(STRAKE_TOOLS)/mirror/server ./test/mirror
	$(STRAKE_TOOLS)/mirror/server -dir $(STRAKE_TOOLS)/mirror build $(PARTS)
	bin/strake bundle create -f test/e2e/testdata/machine.yaml

test: build ## every quick test, and one real cluster
	scripts/install test
	@scripts/test -p 3 ./...
	if [ "$$(id -u)" = 0 ] && command -v micromamba >/dev/null; then scripts/cache one; fi
	scripts/test -tags cluster -run TestOneControlPlane ./test/e2e

test-ha: PARTS = newest
test-ha: mirror ## three control planes on the newest Kubernetes; needs root
	scripts/install test
	test/with-mirror scripts/test -tags cluster -p 1 -run 'TestTheTable|TestEachKubeadm|TestThreeControlPlanes' ./internal/node/kubeadm ./test/e2e

test-long: node ## the quick tests, with a fault at every call and not at a sample
	scripts/install test
	@scripts/test -tags long -timeout 90m ./...

test-cluster: cache ## every real cluster; needs root
	STRAKE_TEST_ETCDS=$$(printf '%s\n' $(STRAKE_TOOLS)/mirror/served/etcd/* | sort -V | paste -sd:) test/with-mirror scripts/test -tags cluster -p 1 -timeout 120m \
		./internal/kube/etcd ./internal/kube/backup ./internal/node/kubeadm ./internal/provider/local/... ./cmd/strake ./internal/release/bundle \
		./internal/sandbox/machines ./internal/sandbox/clusters ./test/e2e

test-vm: PARTS = newest
test-vm: mirror ## hosts and local on a kernel of their own, in qemu; needs root. VM=-short installs no Kubernetes
	scripts/install vm
	go run ./test/vm/build
	bin/strake bundle create -f test/vm/testdata/images.yaml
	test/with-mirror scripts/test -tags vm -v -timeout 90m ./test/vm $(VM)

conformance: PARTS = newest suite
conformance: mirror ## Kubernetes' own suite on a local cluster; needs root. CONFORMANCE="-focus DNS" picks some
	go build -o bin/conformance ./test/conformance
	@test/with-mirror bin/conformance -suite $(STRAKE_TOOLS)/mirror/served/suite $(CONFORMANCE)

bench: cache ## Strake beside its baselines; needs root. BENCH="-runs 3 create" picks some
	go build -o bin/bench-cluster ./bench/cluster
	test/with-mirror bin/bench-cluster $(BENCH)

bench-load: PARTS = newest
bench-load: mirror ## `strake load` of 500 MB onto five nodes; needs root, and 7 GB of disk. BENCH="-image-mb 50" picks less
	go build -o bin/bench-cluster ./bench/cluster
	test/with-mirror bin/bench-cluster $(BENCH) load

bench-clouds: build ## the same on simulated clouds, with no machines
	scripts/install test
	go build -o bin/bench-ec2 ./bench/ec2
	go build -o bin/bench-eks ./bench/eks
	go build -o bin/bench-savedplan ./bench/savedplan
	test/isolate bin/bench-savedplan
	test/isolate bin/bench-ec2
	test/isolate bin/bench-eks -scale 1

bench-scale: build ## 100 to 5,000 nodes on the simulated EC2, with stand-ins for the hosts; needs root
	go build -o bin/bench-scale ./bench/scale
	test/isolate bin/bench-scale

bench-policy: node ## one node's agent among 5,000 Nodes, 10,000 pods and 1,000 NetworkPolicies; needs root
	scripts/install test
	go build -o bin/bench-policy ./bench/policy
	test/isolate bin/bench-policy -node bin/node/$$(go env GOARCH)/strake-node

soak: cache ## random edits and faults on one real cluster; needs root. SOAK="-seed 11" goes on from there
	go build -o bin/soak ./test/soak
	test/with-mirror bin/soak $(SOAK)

fuzz: ## each parser of ours. FUZZ="10m Pulumi" picks a time and some targets
	scripts/fuzz $(FUZZ)

# The linter's cache holds the paths of files, so each checkout needs its own.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache
lint:
	scripts/install lint
	go vet -tags cluster,long,vm ./...
	$(STRAKE_TOOLS)/lint/bin/golangci-lint run
	git ls-files -z '*.sh' scripts test/isolate test/with-mirror .ci/run | xargs -0 shellcheck

cross: ## the other platforms still compile
	for target in linux/arm64 darwin/amd64 darwin/arm64; do \
		GOOS=$${target%/*} GOARCH=$${target#*/} go build ./cmd/... || exit; \
	done

dist: ## archives, Debian packages and checksums, in dist
	scripts/dist $(TARGETS)

cache: mirror
	scripts/install test
	scripts/cache all
