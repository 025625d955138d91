# docs/testing.md explains the targets.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:

GENVERBS_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/genverbs
export GENVERBS_CACHE

# Most of a first run goes on compiling, which this speeds up.
lint api test test-long: export GOGC := 400

DEBIAN_PACKAGES := gcc libc6-dev git xz-utils libelf1 python3 iproute2 qemu-system-x86 qemu-user \
	gcc-aarch64-linux-gnu libc6-dev-arm64-cross \
	gcc-powerpc64le-linux-gnu libc6-dev-ppc64el-cross \
	gcc-riscv64-linux-gnu libc6-dev-riscv64-cross \
	libibverbs-dev librdmacm-dev libibumad-dev ibverbs-providers ibverbs-utils rdmacm-utils perftest \
	libibmad-dev libibnetdisc-dev infiniband-diags ibsim-utils libumad2sim0 linux-headers-amd64 libfabric-dev libucx-dev \
	liburing-dev libhwloc-dev hwloc-nox libbpf-dev libnl-3-dev libdpdk-dev
# Releases that tests run against, and those of which they only read the headers.
LIBRARY_RELEASES := 28.9 65.0
HEADER_RELEASES := 28.9 64.0
VM_KERNELS := 6.1 6.12
VM_DRIVERS := rxe siw

# Without conda, tests that need another release than Debian's are named and left out. CI forbids that.
CONDA := $(shell type -P micromamba mamba conda)
ifeq ($(CONDA)$(REQUIRE_CONDA),)
export VERBS_TEST_WITHOUT_CONDA := 1
LIBRARY_RELEASES :=
OR_LEAVE_OUT = || echo "left out for want of micromamba: $1"
endif

HOST_PACKAGES = $$(go list ./... | grep -v /tests/device)
CALLING_PACKAGES := . ./ffi/... ./ibverbs ./examples/devinfo \
	./ibverbs/internal/pollex ./tests/bench ./tests/mlx5 ./tests/differential ./tests/faults ./tests/translation
# These are left to test-long: two sets of tests, and the race detector's run of the tools and of the waits' model.
LONG_ON_HOST := TestInstall|TestEachReleaseBuilds|TestGoDoesWhatCDoes/(arm64|ppc64le|riscv64)|TestVM/_on_|TestDPDK|TestLibbpf|TestLibnl|TestHwloc|TestANewReleaseIsProposed
LONG_IN_VM := TestThousandCycles|TestChurnOnSharedQueues|TestOtherReleases|TestOtherFlags
TOOL_PACKAGES := /verbs/(gen|headers|cmd/(genverbs|rxevm)|tests/(abi|downstream|future|install|libraries|property|releases|scale))
MODEL_TESTS := TestEveryInterleaving|TestEqualKeys|TestPruning
ROUGH_BUILD := go build -gcflags='all=-N -l -dwarf=false' -ldflags=-w
STRICT_TEST := VERBS_TEST_STRICT=1 GORACE=atexit_sleep_ms=0 go test -vet=off -json
CHECKED_TEST := GOEXPERIMENT=cgocheck2 $(STRICT_TEST) -short -race -gcflags='all=-d=checkptr -dwarf=false'
NOSKIP := | bin/noskip
device = $(addprefix ./tests/device/,$1)
# $(call on_vm,KERNEL,DRIVER,ARGUMENTS) runs device tests, two packages at a time.
on_vm = $(STRICT_TEST) -p 2 -exec "'$(CURDIR)/bin/rxevm' -linux $1 -driver $2 -timeout 31m -load veth -load macvlan -load sch_netem" $3 $(NOSKIP)
# $(call ffi_on,GOARCH,QEMU's name for it,GNU's name for it) tests the call layer under qemu-user.
ffi_on = GOARCH=$1 CC=$3-linux-gnu-gcc QEMU_LD_PREFIX=/usr/$3-linux-gnu \
	$(STRICT_TEST) -short -exec qemu-$2 ./ffi/... $(NOSKIP)

# conda-forge's build installs in seconds; the newer one takes minutes to compile.
LINT_CONDA := 2.12.2
LINT_SOURCE := v2.15.0
ifneq ($(CONDA),)
GOLANGCI_LINT ?= $(GENVERBS_CACHE)/golangci-lint/$(LINT_CONDA)/bin/golangci-lint
else
GOLANGCI_LINT ?= $(GENVERBS_CACHE)/golangci-lint/$(LINT_SOURCE)/golangci-lint
endif
# The linter's cache holds absolute paths, and those of a deleted checkout stop it from passing over generated files.
export GOLANGCI_LINT_CACHE ?= $(GENVERBS_CACHE)/golangci-lint/results$(CURDIR)

.PHONY: generate tools examples deps test check test-host test-checked test-nocgo test-cpus test-portable test-device \
	test-grpc test-long test-long-host test-long-device lint-grpc lint-workflows lint releases bench soak soak-host soak-lossy soak-cm test-conformance test-cm test-hosts api

generate:
	go generate ./...

tools:
	@go build -o bin/ ./cmd/rxevm ./internal/emulated/emulate ./scripts/noskip

# Building inside the VM is slow, so device tests run these.
examples:
	@go build -o bin/examples/ ./examples/... ./cmd/verbscheck ./cmd/verbsperf

deps: tools
	@go mod download
	@scripts/debian-packages $(DEBIAN_PACKAGES)
	@for release in $(LIBRARY_RELEASES); do \
		scripts/conda-prefix "$(GENVERBS_CACHE)/prefix/$$release" "rdma-core==$$release"; \
	done
	@scripts/debian-prefix "$(GENVERBS_CACHE)/prefix/debian-arm64" arm64 \
		libibverbs1 libibverbs-dev ibverbs-providers libnl-3-200 libnl-route-3-200
	@go run ./scripts/fetchheaders $(HEADER_RELEASES) $(call OR_LEAVE_OUT,the headers of other releases)
	@for linux in $(VM_KERNELS); do for driver in $(VM_DRIVERS); do \
		bin/rxevm -linux $$linux -driver $$driver -fetch; \
	done; done

test: check test-host test-checked test-nocgo test-cpus test-portable test-device test-grpc

check: deps
	if go run ./scripts/fetchheaders; then go run ./cmd/genverbs check; else false $(call OR_LEAVE_OUT,genverbs check); fi

test-host: deps
	$(STRICT_TEST) -skip '$(LONG_ON_HOST)' $(HOST_PACKAGES) $(NOSKIP)

test-checked: deps
	$(CHECKED_TEST) -skip '$(MODEL_TESTS)' $$(go list ./... | grep -Ev '/tests/device|$(TOOL_PACKAGES)') $(NOSKIP)

test-nocgo: deps
	CGO_ENABLED=0 $(STRICT_TEST) -short $(CALLING_PACKAGES) $(NOSKIP)

test-cpus: deps
	CGO_ENABLED=1 $(call ffi_on,arm64,aarch64,aarch64)
	CGO_ENABLED=0 $(call ffi_on,arm64,aarch64,aarch64)
	CGO_ENABLED=0 GOARCH=arm64 CC=aarch64-linux-gnu-gcc QEMU_LD_PREFIX=/usr/aarch64-linux-gnu $(STRICT_TEST) -short \
		-exec "'$(CURDIR)/bin/emulate' -release debian-arm64 qemu-aarch64" ./ibverbs/internal/mlx5 ./ibverbs/internal/pollex $(NOSKIP)

test-portable: deps
	GOOS=darwin GOARCH=arm64 $(ROUGH_BUILD) ./...
	$(STRICT_TEST) -short -tags nodirect ./ffi/... $(NOSKIP)
	$(STRICT_TEST) -short -tags nordma ./ffi/... $(NOSKIP)
	CGO_ENABLED=0 $(STRICT_TEST) -tags nordma -run '^Example' ./ibverbs ./ibverbs/cm ./ibverbs/rdmanet $(NOSKIP)

test-device test-long-device test-conformance test-cm test-hosts soak-cm: export VERBS_TEST_EXAMPLES := $(CURDIR)/bin/examples

test-device: deps examples
	$(call on_vm,6.1,rxe,-skip '$(LONG_IN_VM)' ./tests/device/... ./examples/transfer)
	$(call on_vm,6.12,rxe,-skip '$(LONG_IN_VM)' $(call device,conformance hosts seeded))
	$(call on_vm,6.1,siw,-skip '$(LONG_IN_VM)' $(call device,conformance rdmanet))
	$(call on_vm,6.12,siw,-skip '$(LONG_IN_VM)' $(call device,conformance rsocket))
	$(call on_vm,6.1,siw,-run 'TestHostName|TestLoopback' $(call device,cm))

# The gRPC example is a module of its own, so ./... passes over it.
test-grpc: deps
	cd examples/grpc && $(STRICT_TEST) . | ../../bin/noskip

# What would take make test past CI's 40 minutes.
test-long: test-long-host test-long-device

test-long-host: deps
	$(STRICT_TEST) -run '$(LONG_ON_HOST)' ./cmd/rxevm $(addprefix ./tests/,differential install libraries releases) $(NOSKIP)
	$(CHECKED_TEST) $$(go list ./... | grep -E '$(TOOL_PACKAGES)|/drain$$') $(NOSKIP)
	CGO_ENABLED=1 $(call ffi_on,ppc64le,ppc64le,powerpc64le)
	CGO_ENABLED=1 $(call ffi_on,riscv64,riscv64,riscv64)
	GOOS=windows GOARCH=amd64 $(ROUGH_BUILD) ./...
	go build -ldflags=-w -tags nodirect ./...
	go build -ldflags=-w -tags nordma ./...

# Soft-iWARP has no GID table, so of the hosts' tests it runs those that are named for any driver.
test-long-device: deps examples
	CGO_ENABLED=0 $(call on_vm,6.1,rxe,$(call device,raw))
	$(call on_vm,6.1,rxe,-timeout 30m -run '$(LONG_IN_VM)' $(call device,cm conformance perftest))
	$(call on_vm,6.12,rxe,-skip 'TestThousandCycles|TestChurnOnSharedQueues' $(call device,cm conformance raw))
	for linux in $(VM_KERNELS); do \
		$(call on_vm,$$linux,siw,-skip 'TestThousandCycles|TestChurnOnSharedQueues' $(call device,cm conformance)); \
		$(call on_vm,$$linux,siw,-run AnyDriver $(call device,hosts)); \
	done
	for driver in $(VM_DRIVERS); do $(call on_vm,6.12,$$driver,$(call device,rdmanet)); done
	cd examples/grpc && for driver in $(VM_DRIVERS); do \
		$(STRICT_TEST) -exec "'$(CURDIR)/bin/rxevm' -driver $$driver" . | ../../bin/noskip; \
	done

# These run one package on every kernel and driver.
test-conformance test-cm: deps examples
	for linux in $(VM_KERNELS); do for driver in $(VM_DRIVERS); do \
		$(call on_vm,$$linux,$$driver,./tests/device/$(@:test-%=%)); \
	done; done

test-hosts: deps examples
	for linux in $(VM_KERNELS); do \
		$(call on_vm,$$linux,rxe,./tests/device/hosts); \
		$(call on_vm,$$linux,siw,-run AnyDriver ./tests/device/hosts); \
	done

lint-grpc: $(GOLANGCI_LINT)
	cd examples/grpc && go vet . && $(GOLANGCI_LINT) run .

releases: deps
	@for release in 59.0 60.0; do scripts/conda-prefix "$(GENVERBS_CACHE)/prefix/$$release" "rdma-core==$$release"; done
	VERBS_TEST_RELEASES=all $(STRICT_TEST) -timeout 30m ./tests/releases $(NOSKIP)

bench: deps
	go run ./tests/bench/benchtable
	go test -run - -bench Scaling -benchtime 10x ./ibverbs
	go test -run - -bench BesideBusyPoll ./ibverbs

SOAK := $(STRICT_TEST) -count 1 -tags soak -timeout 30m
SOAK_VM := -exec "'$(CURDIR)/bin/rxevm' -timeout 31m -load veth -load sch_netem"

soak: soak-host soak-lossy soak-cm

soak-host: deps
	$(SOAK) -run 'SoakInMemory|SoakOnEmulated' ./tests/soak $(NOSKIP)
	$(SOAK) -run EveryRequest ./ibverbs/internal/promise -seeds 1000 $(NOSKIP)

soak-lossy: deps
	gcc -O2 -Wall -Werror -o bin/lossy tests/soak/testdata/lossy.c -libverbs
	VERBS_TEST_LOSSY='$(CURDIR)/bin/lossy' $(SOAK) $(SOAK_VM) -run SoakOnALossyLink ./tests/soak $(NOSKIP)

soak-cm: deps examples
	$(SOAK) $(SOAK_VM) -run Soak ./tests/device/cm $(NOSKIP)

api:
	scripts/apidiff

lint-workflows: ACTIONLINT := $(GENVERBS_CACHE)/actionlint/1.7.12
lint-workflows:
	if scripts/conda-prefix "$(ACTIONLINT)" actionlint==$(notdir $(ACTIONLINT)); then "$(ACTIONLINT)/bin/actionlint" .github/workflows/*.yml; \
	else false $(call OR_LEAVE_OUT,actionlint); fi

lint: $(GOLANGCI_LINT) lint-grpc lint-workflows
	go vet -tags soak ./...
	$(GOLANGCI_LINT) run --build-tags soak ./...

%/$(LINT_CONDA)/bin/golangci-lint:
	@scripts/conda-prefix "$*/$(LINT_CONDA)" golangci-lint==$(LINT_CONDA)

%/$(LINT_SOURCE)/golangci-lint:
	GOBIN="$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_SOURCE)
