# Needs only Go, a C compiler (for the race detector) and make.
# Tools are pinned here, and go run fetches them outside any go.mod.

GOLANGCI_LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
MODULES       := $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path '*/testdata/*' | sort))
PLATFORMS     := linux/arm64 linux/386 darwin/arm64 windows/amd64 wasip1/wasm

# each runs a command in every module.
each = @set -e; for module in $(MODULES); do echo "$$module: $(1)"; (cd $$module && $(1)); done

.PHONY: demo gateway cluster consumer test test-all test-command browser integration soak gallery lint vet bench

demo:
	go run ./examples/treehash $(ARGS)

gateway:
	go -C examples/gateway run . $(ARGS)

cluster:
	go -C examples/cluster run . $(ARGS)

# go run would exit with an error after Ctrl-C, even though the program has drained.
consumer:
	go -C examples/consumer build -o $(CURDIR)/bin/consumer .
	bin/consumer $(ARGS)

test:
	go test -race -short ./...

test-all:
	go test -race -cpu 1,2,8 ./...
	go test -tags purego ./...
	go -C bench test -race ./...
	go -C bench test -run FitsItsFirstStack .
	go -C examples/gateway test -race ./...
	go -C task/remote test -race -p 1 ./...
	go -C task/taskgrpc test -race ./...
	go -C examples/cluster test -race ./...
	go -C examples/consumer test -race ./...
	go -C cmd/taskvet test -race ./...
	$(MAKE) test-command
	bin/tasktest -short ./...
	go -C internal/tests/clients test -race ./...
	go -C internal/tests/release test -count 1 ./...

# Compiles a patched standard library, with and without the race detector.
test-command:
	go -C cmd/tasktest/e2e test -count 1 -timeout 20m .
	go build -o bin/tasktest ./cmd/tasktest
	bin/tasktest -race ./task/tasktest ./examples/gallery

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
