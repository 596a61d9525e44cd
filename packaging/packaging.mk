# make install, uninstall, dist and deb. packaging/portable.mk has bindist and rpm.
# PREFIX, BINDIR and LIBDIR are set in tools/tools.mk.
DATADIR ?= $(PREFIX)/share
INCLUDEDIR ?= $(PREFIX)/include
PKGCONFIGDIR ?= $(LIBDIR)/pkgconfig
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/fimrc
MODULEDIR ?= $(DATADIR)/modulefiles
FOLDERS := BINDIR LIBDIR DATADIR INCLUDEDIR PKGCONFIGDIR MODULEDIR
INSTALL ?= install

MANUALS := $(patsubst man/%,$(BUILD)/man/%,$(wildcard man/*.[1-8]))
DOCUMENTS := $(wildcard README.md LICENSE docs/*.* examples/*.c)

# Each entry is MODE|SOURCE|the variable that names the folder|the path below it. Both install and uninstall
# read this one list. Folders go by name because their values may hold spaces.
INSTALLED = 755|$(BUILD)/fimrc|BINDIR|fimrc \
	644|$(BUILD)/libfimrc.so|LIBDIR|libfimrc.so \
	$(foreach name,fimrc hook_noop,644|$(BUILD)/fimrc-hook/lib$(name)-fi.so|LIBDIR|fimrc-hook/lib$(name)-fi.so) \
	644|include/fimrc.h|INCLUDEDIR|fimrc.h \
	644|packaging/fimrc.pc.in|PKGCONFIGDIR|fimrc.pc \
	644|preload.env|DATADIR|fimrc/preload.env \
	644|packaging/modulefile.in|MODULEDIR|fimrc/$(VERSION) \
	$(foreach page,$(MANUALS),644|$(page)|MANDIR|man$(subst .,,$(suffix $(page)))/$(notdir $(page))) \
	$(foreach file,$(DOCUMENTS),644|$(file)|DOCDIR|$(file))
OWN_FOLDERS = '$(DESTDIR)$(DOCDIR)/docs' '$(DESTDIR)$(DOCDIR)/examples' '$(DESTDIR)$(DOCDIR)' \
	'$(DESTDIR)$(DATADIR)/fimrc' '$(DESTDIR)$(LIBDIR)/fimrc-hook' '$(DESTDIR)$(MODULEDIR)/fimrc'

entry_part = $(word $(2),$(subst |, ,$(1)))
entry_target = '$(DESTDIR)$($(call entry_part,$(1),3))/$(call entry_part,$(1),4)'
define install_entry
$(INSTALL) -D -m $(call entry_part,$(1),1) $(call entry_part,$(1),2) $(call entry_target,$(1))

endef

# The list of options comes from the table's source, through a program built for this machine, so that a
# cross build can make the manual too.
CC_FOR_BUILD ?= cc
$(BUILD)/man/options.roff: packaging/options_roff.c shim/config/option_table.c shim/config/option_value.c shim/config/quantity.c base/text.c
	@mkdir -p $(@D)
	$(CC_FOR_BUILD) $(BASE_FLAGS) -o $(@D)/options_roff $^
	$(@D)/options_roff > $@

$(BUILD)/man/%: man/% $(BUILD)/man/options.roff Makefile
	sed -e 's/@VERSION@/$(VERSION)/' -e '/^\.\\" OPTIONS/{r $(BUILD)/man/options.roff' -e 'd;}' $< > $@

.PHONY: install uninstall dist deb
all: $(MANUALS)

install: all
	$(foreach entry,$(INSTALLED),$(call install_entry,$(entry)))
	@$(foreach name,VERSION DESTDIR RELOCATABLE $(FOLDERS),$(name)='$($(name))') packaging/fill-in

uninstall:
	rm -f $(foreach entry,$(INSTALLED),$(call entry_target,$(entry)))
	for folder in $(OWN_FOLDERS); do [ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder"; done

dist:
	packaging/make-tarball $(VERSION) $(BUILD)

deb: all
	rm -rf $(BUILD)/deb
	umask 022 && $(MAKE) install DESTDIR='$(abspath $(BUILD))/deb/debian/fimrc' PREFIX=/usr
	packaging/make-deb $(VERSION) $(BUILD)
