# Packs the files that `make rpm` has built and installed.
Name: fimrc
Version: %{fimrc_version}
Release: 1%{?dist}
Summary: Memory-registration cache for unchanged libfabric programs
License: MIT
Recommends: libfabric, libibverbs, libunwind

# The library is preloaded and never linked, so the package provides no library to others.
AutoProv: no
%global debug_package %{nil}
%global _build_id_links none
%global __brp_compress %{nil}
%global __requires_exclude_from /pkgconfig/

# A portable build brings its own jansson.
%if %(test -e '%{fimrc_files}/usr/lib64/fimrc/libjansson.so.4' && echo 1 || echo 0)
%global __requires_exclude ^libjansson
%endif

%description
A preloaded library that lets a program register the same buffer again and
again for the price of one real registration, and the fimrc command, which
runs programs under it, merges their reports and checks a machine.

%install
cp -a '%{fimrc_files}/.' '%{buildroot}'

%files
/usr/bin/fimrc
/usr/include/fimrc.h
/usr/lib64/*fimrc*
/usr/lib64/pkgconfig/fimrc.pc
/usr/share/fimrc
/usr/share/man/man*/fimrc.*
/usr/share/modulefiles/fimrc
%doc /usr/share/doc/fimrc
