# Makes the rpm and the binary tarball, and tries each as a user would. tests/packages/check has the details.
.PHONY: check-packages
check-packages: bindist
	$(MAKE) rpm RPM_FOR=el8
	tests/packages/check $(VERSION) $(BUILD) '$(TOOLCHAIN)'
