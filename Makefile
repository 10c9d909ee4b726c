# Needs only Go, a C compiler (for the race detector) and make.
# Tools are pinned here, and go run fetches them outside any go.mod.

GOLANGCI_LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
MODULES       := $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path '*/testdata/*' | sort))
OTEL_NEWEST   := v1.48.0
PLATFORMS     := linux/arm64 linux/386 darwin/arm64 windows/amd64 wasip1/wasm

# each runs a command in every module.
each = @set -e; for module in $(MODULES); do echo "$$module: $(1)"; (cd $$module && $(1)); done

.PHONY: demo gateway cluster consumer test test-all test-command test-otel browser integration soak gallery lint vet bench tidy require-root release-check

# go run would start the program in its own directory, and ARGS may name a relative one.
demo:
	go -C examples/treehash build -o $(CURDIR)/bin/treehash .
	bin/treehash $(ARGS)

gateway:
	go -C examples/gateway run . $(ARGS)

cluster:
	go -C examples/cluster run . $(ARGS)

# go run would exit with an error after Ctrl-C, even though the program has drained.
consumer:
	go -C examples/consumer build -o $(CURDIR)/bin/consumer .
	bin/consumer $(ARGS)

# By default each test binary under the race detector sleeps for a second before it exits, and go test
# repeats some of the work of make vet.
test: export GORACE = atexit_sleep_ms=0
test:
	go test -race -short -vet=off ./...
	go -C internal/tests/otel test -race -short -vet=off .

test-all:
	go test -race -cpu 1,2,8 ./...
	go test -tags purego ./...
	go -C bench test -race ./...
	go -C bench test -run FitsItsFirstStack .
	$(MAKE) test-otel
	go -C examples/treehash test -race ./...
	go -C examples/gateway test -race ./...
	go -C task/remote test -race -p 1 ./...
	go -C task/taskgrpc test -race ./...
	go -C examples/cluster test -race ./...
	go -C examples/consumer test -race ./...
	go -C cmd/taskvet test -race ./...
	$(MAKE) test-command
	bin/tasktest -short ./...
	go -C internal/tests/clients test -race ./...
	go -C internal/tests/release test -count 1 -timeout 20m ./...

# Compiles a patched standard library, with and without the race detector.
test-command:
	go -C cmd/tasktest/e2e test -count 1 -timeout 20m .
	go build -o bin/tasktest ./cmd/tasktest
	bin/tasktest -race ./task/tasktest ./examples/gallery

# The root module and internal/tests/otel require the oldest OpenTelemetry that works. This target tests
# them with the newest, through a copy of the go.mod of internal/tests/otel.
test-otel: export GOFLAGS = -mod=mod -modfile=$(CURDIR)/bin/otel.mod
test-otel:
	mkdir -p bin && cp internal/tests/otel/go.mod bin/otel.mod
	go -C internal/tests/otel get $(addsuffix @$(OTEL_NEWEST),$(addprefix go.opentelemetry.io/,otel otel/sdk otel/sdk/metric))
	go -C internal/tests/otel test -short . $(addprefix github.com/cotask/cotask/,task/... promise)

# Needs chromium on the PATH.
browser:
	go -C internal/tests/browser test . $(ARGS)

# Needs PostgreSQL, and starts a cluster of its own. Builds Jaeger, which takes some minutes the first time.
integration:
	go -C internal/tests/integration test -count 1 -timeout 30m ./...

# make test-all has short forms of these. The trees go in batches, since under the race
# detector the process grows with each one.
soak:
	for batch in $$(seq 40); do \
		go test -race ./task -run TestRandomTrees -v -rapid.checks 25000 -rapid.seed $${batch}000000000 || exit; \
	done
	go test ./task/stream -run TestMapRunsInFlatMemory -v -items 10000000
	go test ./task/stream -run TestRandomChains -cpu 1,2,8 -chains 10000
	go -C examples/gateway test -run TestSoak -v -timeout 10m . -soak 100000
	go -C task/remote test -v -timeout 20m ./internal/soak -calls 100000 -rounds 4

gallery:
	go build -o bin/tasktest ./cmd/tasktest
	bin/tasktest -race ./examples/gallery -run TestTable -v -timeout 30m -table

lint:
	$(call each,go mod tidy -diff)
	$(call each,$(GOLANGCI_LINT) run --config $(CURDIR)/.golangci.yml ./...)
	$(GOLANGCI_LINT) run --build-tags purego ./internal/sched/gls
	go -C cmd/taskvet build -o $(CURDIR)/bin/taskvet .
	$(call each,$(CURDIR)/bin/taskvet -test=false ./...) # the tests misuse the library on purpose

vet:
	$(call each,go vet ./...)
	@set -e; for platform in $(PLATFORMS); do \
		echo "go vet for $$platform"; GOOS=$${platform%/*} GOARCH=$${platform#*/} go vet ./...; \
	done

bench:
	go -C bench run . $(ARGS)

# Includes the modules under testdata that use cotask.
tidy:
	@set -e; for file in $$(git grep -l cotask/cotask -- '*go.mod'); do go -C $$(dirname $$file) mod tidy; done

# Makes the modules that users import require the root module at VERSION, or else at the current commit.
require-root:
	@test -z "$$(git status --porcelain)" || { echo "Commit your changes first."; exit 1; }
	@set -e; root=github.com/cotask/cotask@$(or $(VERSION),$(HEAD_VERSION)); \
	for module in task/remote task/taskgrpc; do echo "$$module requires $$root"; go -C $$module mod edit -require $$root; done
	$(MAKE) tidy

# The go command works out the version of the current commit, and records it in any program that it
# builds. It does so in a clone, but not in a git worktree.
HEAD_VERSION = $(shell go build -buildvcs=true -o bin/tasktest ./cmd/tasktest && go version -m bin/tasktest | awk '$$1 == "mod" { print $$3 }')

release-check:
	@.ci/release-check $(VERSION)
