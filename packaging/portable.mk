# PORTABLE=1 builds with RHEL 8's toolchain: gcc 8, glibc 2.28 and Linux 4.18's headers. The result runs there
# and on every later system, and brings its own jansson. Use it through PORTABLE_OPTIONS.
TOOLCHAIN = $(abspath $(TEST_CACHE))/glibc-2.28
PORTABLE_BUILD := $(BUILD)/portable
PORTABLE_OPTIONS = PORTABLE=1 ELFUTILS=no BUILD=$(PORTABLE_BUILD) TEST_CACHE='$(abspath $(TEST_CACHE))'

.PHONY: toolchain bindist rpm
# conda-forge's libfabric has no headers, so the toolchain borrows that one folder from this system.
toolchain:
	@scripts/install-toolchain '$(TEST_CACHE)' 2.28
	@mkdir -p '$(TOOLCHAIN)/borrowed'
	@ln -sfn "$$(pkg-config --variable=includedir libfabric)/rdma" '$(TOOLCHAIN)/borrowed/rdma'

bindist: toolchain
	rm -rf $(BUILD)/bindist
	umask 022 && $(MAKE) $(PORTABLE_OPTIONS) install DESTDIR='$(abspath $(BUILD))/bindist' PREFIX=/fimrc-$(VERSION) RELOCATABLE=1
	packaging/make-bindist $(VERSION) $(BUILD)

# An rpm is built for this system if that is made of rpms, and otherwise for RHEL 8 and later.
RPM_FOR ?= $(if $(wildcard /var/lib/rpm/Packages* /var/lib/rpm/rpmdb.sqlite),host,el8)
RPM_STAGE = install DESTDIR='$(abspath $(BUILD))/rpm/files' PREFIX=/usr LIBDIR=/usr/lib64
rpm:
	@command -v rpmbuild >/dev/null || { echo "make rpm needs rpmbuild: the package rpm-build, or rpm on Debian" >&2; exit 1; }
	rm -rf $(BUILD)/rpm
	umask 022 && $(MAKE) stage-rpm-for-$(RPM_FOR)
	packaging/make-rpm $(VERSION) $(BUILD)

.PHONY: stage-rpm-for-host stage-rpm-for-el8
stage-rpm-for-host:
	$(MAKE) $(RPM_STAGE)
stage-rpm-for-el8: toolchain
	$(MAKE) $(PORTABLE_OPTIONS) $(RPM_STAGE)

ifdef PORTABLE
override CC = $(TOOLCHAIN)/bin/$(shell uname -m)-conda-linux-gnu-gcc
override CXX = $(CC:gcc=g++)
override CPPFLAGS += -isystem $(TOOLCHAIN)/include -idirafter $(TOOLCHAIN)/borrowed
override LDFLAGS += -L$(TOOLCHAIN)/lib -Wl,-rpath-link,$(TOOLCHAIN)/lib
# gcc 8 gives this warning for some designated initializers, which leave fields out on purpose.
STRICT += -Wno-missing-field-initializers

$(BUILD)/fimrc: private override LDLIBS += -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/$(LIBRARY_FROM_COMMAND)/fimrc'
INSTALLED += 755|$(TOOLCHAIN)/lib/libjansson.so.4|LIBDIR|fimrc/libjansson.so.4 \
	644|$(TOOLCHAIN)/jansson.LICENSE|LIBDIR|fimrc/jansson.LICENSE
OWN_FOLDERS += '$(DESTDIR)$(LIBDIR)/fimrc'
endif
