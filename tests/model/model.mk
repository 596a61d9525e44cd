# The model of the reference protocol, checked by spin.
.PHONY: check-model
check-model:
	@tests/model/check $(BUILD)/model
