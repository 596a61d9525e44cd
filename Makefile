# `make` builds the library and the command under $(BUILD) and installs nothing.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g

# WERROR=-Werror makes the strict warnings fatal, as CI does.
STRICT := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
BASE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DFIMRC_VERSION='"$(VERSION)"' -I. -Iinclude -pthread
# The interposers' names are versioned in assembly, which link-time optimisation does not follow.
LIB_FLAGS := -fPIC -fvisibility=hidden -ftls-model=initial-exec -fno-plt -fno-lto -fasynchronous-unwind-tables
# A struct range arrives in two registers. Loading it back as one vector would stall on both stores.
LIB_FLAGS += -fno-tree-slp-vectorize
LIB_LIBS := -Wl,--as-needed -ldl
COMMA := ,

# DEBUG=1 turns the assertions on. Give such a build a BUILD of its own.
ifdef DEBUG
BASE_FLAGS += -DFIMRC_DEBUG
endif

# Each folder may use only those before it, which `make check-structure` checks.
LAYERS := base cache hooks/watch hooks/mmap hooks/malloc shim/config shim/report shim/core shim/ofi shim/verbs shim
LIB_SOURCES := $(wildcard $(LAYERS:=/*.c) cache/core/*.c)
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/lib/%.o)

.PHONY: all clean
all: $(BUILD)/libfimrc.so $(BUILD)/fimrc-hook/libfimrc-fi.so $(BUILD)/fimrc-hook/libhook_noop-fi.so

$(BUILD)/lib/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(STRICT) $(CPPFLAGS) $(CFLAGS) $(LIB_FLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/lib/exports.map: shim/exports.map
	@mkdir -p $(@D)
	$(CC) -E -P -x c -o $@ $<

# Lazy binding would cost a hook kilobytes of stack, and the hooks must never be unloaded.
$(BUILD)/libfimrc.so: $(LIB_OBJECTS) $(BUILD)/lib/exports.map base/fork.ld
	$(CC) $(CFLAGS) $(filter-out -Wl$(COMMA)-Bsymbolic%,$(LDFLAGS)) -shared -pthread -o $@ $(LIB_OBJECTS) -T base/fork.ld \
		-Wl,-soname,libfimrc.so,-z,relro,-z,now,-z,nodelete,-z,defs,--version-script=$(BUILD)/lib/exports.map $(LIB_LIBS)

$(BUILD)/fimrc-hook/libfimrc-fi.so: shim/ofi/hook_provider/provider.c shim/ofi/adopt.h
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(STRICT) $(CPPFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden $(LDFLAGS) -shared -o $@ $< $(LIB_LIBS)

# Without FI_PROVIDER_PATH libfabric asks the loader for this name, though the hook of that name is built in.
$(BUILD)/fimrc-hook/libhook_noop-fi.so: $(BUILD)/fimrc-hook/libfimrc-fi.so
	cp $< $@

clean:
	rm -rf $(BUILD)

-include $(LIB_OBJECTS:.o=.d)
include $(wildcard tools/*.mk packaging/*.mk tests/*.mk tests/*/*.mk)
