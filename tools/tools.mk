# The fimrc command. It shares the options and the report with the library.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib

SHARED_SOURCES := $(addprefix base/,host.c reserve.c syscall.c text.c userfaultfd.c) \
	$(wildcard shim/config/*.c shim/report/*.c)
COMMAND_SOURCES := $(wildcard tools/*.c tools/check/*.c)

# Clusters often lack elfutils' headers, which only source lines need. ELFUTILS=yes or no skips the search.
ifndef ELFUTILS
ELFUTILS := $(shell echo 'int main(void) { return !dwfl_begin(0); }' | $(CC) $(CPPFLAGS) $(LDFLAGS) -o /dev/null \
	-include dwarf.h -include elfutils/libdwfl.h -x c - -ldw 2>/dev/null && echo yes || echo no)
endif
ifeq ($(ELFUTILS),yes)
COMMAND_LIBS ?= -ljansson -ldw -ldl
else ifeq ($(ELFUTILS),no)
COMMAND_LIBS ?= -ljansson -ldl
COMMAND_SOURCES := $(patsubst tools/lines.c,tools/without_elfutils/lines.c,$(COMMAND_SOURCES))
all: say-left-out
else
$(error ELFUTILS is '$(ELFUTILS)', and must be yes or no)
endif
COMMAND_OBJECTS := $(patsubst %.c,$(BUILD)/command/%.o,$(COMMAND_SOURCES) $(SHARED_SOURCES))

.PHONY: say-left-out
all: $(BUILD)/fimrc
say-left-out: $(BUILD)/fimrc
	@echo "Built without elfutils (libdw-dev or elfutils-devel). Left out: source lines for call sites in 'fimrc report'."

$(BUILD)/command/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(STRICT) $(COMMAND_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/fimrc: $(COMMAND_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(COMMAND_LIBS) $(LDLIBS)

# The command finds the library by a relative path, so an installed tree can be moved. The path and
# ELFUTILS are in the stamp's name, so a change of either rebuilds the file that holds the path, and links again.
LIBRARY_FROM_COMMAND := $(shell realpath -ms --relative-to='$(BINDIR)' '$(LIBDIR)')
LAYOUT_STAMP := $(BUILD)/command/layout-$(firstword $(shell echo '$(LIBRARY_FROM_COMMAND) $(ELFUTILS)' | cksum))
$(LAYOUT_STAMP):
	@mkdir -p $(@D) && rm -f $(@D)/layout-* && touch $@
$(BUILD)/command/tools/preload.o: $(LAYOUT_STAMP)
$(BUILD)/command/tools/preload.o: COMMAND_FLAGS = -DLIBRARY_FROM_COMMAND='"$(LIBRARY_FROM_COMMAND)"'

-include $(COMMAND_OBJECTS:.o=.d)
