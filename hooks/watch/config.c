#include "hooks/watch/config.h"

#include "base/fork.h"

INHERITED struct hooks_config hooks_config;
INHERITED atomic_bool hooks_armed;
