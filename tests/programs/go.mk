# The Go program, as it is usually built and with no build id. It imports only the standard library.
GO_PROGRAMS := $(TEST_BUILD)/programs/go_buffers $(TEST_BUILD)/programs/go_buffers-no-id

test-programs: $(if $(shell command -v go),$(GO_PROGRAMS))

$(TEST_BUILD)/programs/go_buffers-no-id: private GO_FLAGS = -ldflags=-buildid=
$(TEST_BUILD)/programs/go_buffers-no-id: | $(TEST_BUILD)/programs/go_buffers
$(GO_PROGRAMS): tests/programs/go_buffers.go $(SUPPORT)
	@mkdir -p $(@D)
	GOCACHE=$(abspath $(TEST_BUILD))/go GOPATH=$(abspath $(TEST_BUILD))/go GOPROXY=off CGO_ENABLED=1 CC=$(CC) \
		CGO_CFLAGS='-D_GNU_SOURCE -I$(CURDIR)' CGO_LDFLAGS='$(abspath $(SUPPORT)) -lfabric' \
		go build $(GO_FLAGS) -o $@ $<
