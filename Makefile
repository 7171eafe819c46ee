# Building and testing need Go, make and a C compiler. `lint`, `types` and `reference` need more: see scripts/requirements*.txt.
GO ?= go
PYTHON ?= python3
GOLANGCI_LINT ?= golangci-lint

# With `try`, a checkpoint that does not download is skipped. With `require`, GPT-2 must.
CHECKPOINTS ?= try

C_WARNINGS = -Wall -Wextra -Wshadow -Wvla -Werror
# A line for each C file: its path, and the flags that its package builds it with.
C_SOURCES = $(GO) list -f '{{range .CFiles}}{{$$.Dir}}/{{.}} {{join $$.CgoCFLAGS " "}}{{"\n"}}{{end}}' ./...
PYTHON_SOURCES = scripts rollouts/tasks/internal/reward/functions.py
CONCURRENT = ./swarm/... ./rollouts/... ./node/... ./engine/internal/hub ./engine/internal/chat

.PHONY: scorecard docs test-arm64 bench build install dist test-dashboard test-guides test-links testnet test test-offline test-checkpoints test-network race lint types reference clean help

build: ## Write bin/starling
	$(GO) build -o bin/starling ./cmd/starling

install: ## Install starling into GOBIN
	$(GO) install ./cmd/starling

dist: ## Write a release archive into dist/; set VERSION, and GOARCH and CC for another platform
	GO=$(GO) scripts/dist.sh $(VERSION)

testnet: build ## Train four starter nodes together, offline
	bin/starling testnet

test: test-offline test-checkpoints ## Run the tests

test-offline: ## Run the tests that need no network
	$(GO) test ./...

test-checkpoints: ## Compare with transformers on real checkpoints (800 MB, downloaded once)
	$(GO) test ./engine -count=1 -v -run '^TestCheckpoints$$' -checkpoints=$(CHECKPOINTS)

test-dashboard: build ## Drive the dashboard in Chromium
	$(GO) test -tags browser ./node/internal/serve -count=1 -run '^TestDashboard' -starling='$(abspath bin/starling)' -screenshots='$(abspath $(SCREENSHOTS))'

test-guides: build ## Follow the guides' commands, in a network namespace with no route out
	$(PYTHON) scripts/check_guides.py bin/starling

test-links: ## Check that every link to a page or a heading of the manual resolves
	$(PYTHON) scripts/check_links.py

test-network: ## Test large simulated swarms, faults, hostile peers and, as root, NAT (over an hour, and 8 GB)
	$(GO) test -tags network -count=1 -v -timeout 20m -parallel 16 ./swarm/internal/netns
	$(GO) test -tags network -count=1 -v -timeout 120m ./swarm
	$(GO) test -tags network -count=1 -v -timeout 60m ./node/internal/hostile ./node/internal/cli -run 'Hostile|Marker|KuboImports'

test-arm64: ## Test the portable kernels for arm64, with gcc-aarch64-linux-gnu and qemu-user
	CGO_ENABLED=1 GOARCH=arm64 CC=aarch64-linux-gnu-gcc $(GO) test -exec 'qemu-aarch64 -L /usr/aarch64-linux-gnu' \
		./engine/internal/cpu ./engine -run 'OperationsOnEveryPath|^TestAgreesWithTransformers'

# A damaged file can make the Parquet library panic. Our reader recovers, which -race's pointer checks would not allow.
race: ## Test the concurrent packages under the race detector
	$(GO) test -race -short -gcflags=github.com/parquet-go/parquet-go=-d=checkptr=0 $(CONCURRENT)

lint: ## Check the formatting and style of the Go, C and Python
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	$(GOLANGCI_LINT) run
	$(C_SOURCES) | while read -r source flags; do $(CC) -O2 $$flags $(C_WARNINGS) -c -o /dev/null $$source || exit 1; done
	$(PYTHON) -m ruff check --config scripts/pyproject.toml $(PYTHON_SOURCES)
	$(PYTHON) -m ruff format --check --config scripts/pyproject.toml $(PYTHON_SOURCES)

types: ## Run go vet and mypy
	$(GO) vet -tags network,browser ./...
	$(PYTHON) -m mypy --config-file scripts/pyproject.toml $(PYTHON_SOURCES)

bench: build ## Time every feature beside its peer, in an hour or more; BENCH="--only serve" picks a part
	cd scripts && $(PYTHON) -m bench $(BENCH)

scorecard: build ## Train real models on six kinds of task, in about an hour; SCORECARD="--rows svamp" picks one
	$(PYTHON) scripts/scorecard.py bin/starling $(SCORECARD)

docs: ## Write the tables of flags in docs/commands.md again, from the table of settings
	$(GO) test ./node/internal/settings -run TheDocs -update

reference: ## Make the values in engine/testdata again, with transformers
	cd scripts && $(PYTHON) -m reference

CUDA_WHEELS ?= $(HOME)/.cache/starling-test/wheels-$(shell cksum <scripts/requirements-cuda.txt | cut -d ' ' -f 1)

cuda-check: ## Check the CUDA path without a card: NVIDIA's compiler and headers (500 MB, downloaded once), and the emulator
	test -e $(CUDA_WHEELS)/.installed || { $(PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps --upgrade \
		--target $(CUDA_WHEELS) -r scripts/requirements-cuda.txt && touch $(CUDA_WHEELS)/.installed; }
	STARLING_TEST_CUDA_WHEELS=$(CUDA_WHEELS) STARLING_TEST_THOROUGH=1 \
		$(GO) test -timeout 30m ./engine/internal/cuda ./engine -run 'NVIDIA|Planted|GPU|OnTheEmulator'

gpu-bundle: ## Write dist/gpu-bundle.tar.xz, which tests and times the CUDA path on a machine with a card
	GO=$(GO) PYTHON=$(PYTHON) scripts/gpu-bundle/build

clean: ## Remove what was built
	rm -rf bin dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
