# Cross-builds for aarch64 and runs what qemu-user can. tests/harness/aarch64/check says what that is.
.PHONY: check-aarch64
check-aarch64:
	@tests/harness/aarch64/check $(BUILD)/aarch64
