# The model of the lease protocol, checked by spin.
.PHONY: check-model
check-model:
	@tests/model/check $(BUILD)/model
