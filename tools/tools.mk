# The fimrc command. It shares the options and the report with the library.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib

SHARED_SOURCES := $(addprefix base/,host.c reserve.c syscall.c text.c userfaultfd.c) \
	$(wildcard shim/config/*.c shim/report/*.c)
COMMAND_OBJECTS := $(patsubst %.c,$(BUILD)/command/%.o,$(wildcard tools/*.c) $(SHARED_SOURCES))
COMMAND_LIBS ?= -ljansson -ldw -lelf -ldl

all: $(BUILD)/fimrc

$(BUILD)/command/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(STRICT) $(COMMAND_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/fimrc: $(COMMAND_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(COMMAND_LIBS) $(LDLIBS)

# The command finds the library by a relative path, so an installed tree can be moved. The path is in the
# stamp's name, which rebuilds the one file that holds it when it changes.
LIBRARY_FROM_COMMAND := $(shell realpath -ms --relative-to='$(BINDIR)' '$(LIBDIR)')
LAYOUT_STAMP := $(BUILD)/command/layout-$(firstword $(shell echo '$(LIBRARY_FROM_COMMAND)' | cksum))
$(LAYOUT_STAMP):
	@mkdir -p $(@D) && rm -f $(@D)/layout-* && touch $@
$(BUILD)/command/tools/preload.o: $(LAYOUT_STAMP)
$(BUILD)/command/tools/preload.o: COMMAND_FLAGS = -DLIBRARY_FROM_COMMAND='"$(LIBRARY_FROM_COMMAND)"'

-include $(COMMAND_OBJECTS:.o=.d)
