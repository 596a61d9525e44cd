# The objects of `fimrc check`, which tools.mk builds and links with the rest of the command.
CHECK_OBJECTS := $(patsubst %.c,$(BUILD)/command/%.o,$(wildcard tools/check/*.c))
$(BUILD)/fimrc: $(CHECK_OBJECTS)
-include $(CHECK_OBJECTS:.o=.d)
