# `make` builds the library and the command under $(BUILD) and installs nothing.
VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g

# WERROR=-Werror makes the strict warnings fatal, as CI does.
STRICT := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(WERROR)
BASE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DFIMRC_VERSION='"$(VERSION)"' -I. -Iinclude -pthread
LIB_FLAGS := -fPIC -fvisibility=hidden -ftls-model=initial-exec -fno-plt -fasynchronous-unwind-tables

LIB_SOURCES := $(wildcard cache/*.c hooks/*.c shim/*.c shim/report/*.c)
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/lib/%.o)

.PHONY: all clean
all: $(BUILD)/libfimrc.so

$(BUILD)/lib/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(STRICT) $(CPPFLAGS) $(CFLAGS) $(LIB_FLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/libfimrc.so: $(LIB_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -pthread -o $@ $(LIB_OBJECTS)

clean:
	rm -rf $(BUILD)

-include $(LIB_OBJECTS:.o=.d)
include $(wildcard tools/*.mk packaging/*.mk tests/*.mk tests/*/*.mk)
