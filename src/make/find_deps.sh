#!/bin/sh
# Usage: find_deps.sh DIR
# Prints, as make variables, where the libraries that tilua links and embeds are. On Debian and Ubuntu, the packages of
# those that are not installed are unpacked under DIR, which needs no root.
set -eu
dir=$1
arch=$(uname -m)-linux-gnu

# A conda environment that holds LuaJIT was made for tilua, and comes first. Any other only fills gaps, since what is
# taken from it ties the binary to it.
conda=${CONDA_PREFIX:-}
chosen=
if [ -n "$conda" ] && [ -e "$conda/include/luajit-2.1/luajit.h" ]; then chosen=$conda; fi
prefixes="$chosen /usr/local $dir/usr /usr $dir $conda"

# Prints the first of these paths that exists under a prefix.
locate() {
  for prefix in $prefixes; do
    for path in "$@"; do
      if [ -e "$prefix/$path" ]; then echo "$prefix/$path" && return; fi
    done
  done
  return 1
}

library() { locate "lib/$arch/$1" "lib64/$1" "lib/$1"; }
is_chosen() { [ -n "$chosen" ] && [ -e "$chosen/lib/lib$1.so" ]; }

# Both modules are plain Lua, so a copy that was installed for any version will do.
module() {
  locate "share/lua/5.1/$1" "share/luajit-2.1/$1" "share/lua/5.3/$1" "share/lua/5.4/$1" "share/lua/5.5/$1"
}

# Downloads with the system's package lists, or with lists of our own where those are absent or stale.
download() (
  mkdir -p "$dir/debs" "$dir/lists/partial"
  own="-o Dir::State::Lists=$PWD/$dir/lists -o Dir::Cache=$PWD/$dir/lists -o Debug::NoLocking=1"
  cd "$dir/debs"
  apt-get -qq download "$@" 2>/dev/null || { apt-get -qq $own update && apt-get -qq $own download "$@"; }
)

# What the static libedit and libarchive need in turn, each as LIBRARY:DEBIAN_PACKAGE.
edit_needs="tinfo:libncurses-dev bsd:libbsd-dev md:libmd-dev"
archive_needs="z:zlib1g-dev bz2:libbz2-dev lzma:liblzma-dev zstd:libzstd-dev nettle:nettle-dev"

missing=
want() {
  if is_chosen "${1%:*}"; then return; fi
  for pair in "$@"; do library "lib${pair%:*}.a" >/dev/null || missing="$missing ${pair#*:}"; done
}

# Debian 12's LuaJIT now and then compiles `next` and `pairs` to code that crashes (LuaJIT's issue 829). Its package of
# OpenResty's fork is later, and is taken even where the other is installed.
luajit_package=libluajit-5.1
if [ -z "$chosen" ] && grep -qs '^12\.' /etc/debian_version; then
  luajit_package=libluajit2-5.1
  locate share/doc/$luajit_package-dev >/dev/null || missing=" $luajit_package-dev $luajit_package-2"
else
  want luajit-5.1:$luajit_package-dev
  is_chosen luajit-5.1 || library libluajit-5.1.so.2 >/dev/null || missing="$missing $luajit_package-2"
fi
want edit:libedit-dev $edit_needs
want archive:libarchive-dev $archive_needs
module argparse.lua >/dev/null || missing="$missing lua-argparse"
module dkjson.lua >/dev/null || missing="$missing lua-dkjson"

if [ -n "$missing" ] && command -v apt-get >/dev/null; then
  echo "FETCH$missing" >&2
  download $missing >&2 || echo "Could not download:$missing" >&2
  for deb in "$dir"/debs/*.deb; do
    if [ -e "$deb" ]; then dpkg-deb -x "$deb" "$dir"; fi
  done
fi

lacks() {
  echo "tilua needs $1. Install it and run make again; docs/building.md names the packages." >&2
  exit 1
}

luajit_h=$(locate include/luajit-2.1/luajit.h) || lacks "LuaJIT 2.1 and its headers"
histedit_h=$(locate include/histedit.h) || lacks "libedit and its headers"
archive_h=$(locate include/archive.h) || lacks "libarchive and its headers"
argparse=$(module argparse.lua) || lacks "the Lua module argparse"
dkjson=$(module dkjson.lua) || lacks "the Lua module dkjson"

# Static libraries let the binary run where it is copied; a system without them gets the shared ones.
link() {
  if ! is_chosen "$1" && library "lib$1.a"; then return; fi
  path=$(library "lib$1.so") || { echo "-l$1" && return; }
  case $path in
    "${conda:-none}"/*) echo "$path -Wl,-rpath,$conda/lib" ;;
    *) echo "$path" ;;
  esac
}

luajit=$(link luajit-5.1)
edit=$(link edit)
case $edit in *.a)
  edit="$edit $(library libtinfo.a || echo -lncurses) $(library libbsd.a || true) $(library libmd.a || true)" ;;
esac
archive=$(link archive)
case $archive in *.a)
  for pair in $archive_needs; do archive="$archive $(link "${pair%:*}")"; done ;;
esac

echo "DEPS_CFLAGS := -isystem ${luajit_h%/*} -idirafter ${histedit_h%/*} -idirafter ${archive_h%/*}"
echo "DEPS_LIBS := $luajit $edit $archive"
echo "DEPS_SHARED_LUAJIT := $(library libluajit-5.1.so.2 || true)"
echo "DEPS_LUA := $argparse $dkjson"

# The licence of each library inside the binary, as NAME=PATH: in its Debian package, or where other systems keep it.
license() {
  if path=$(locate "share/doc/$2/copyright" "share/licenses/$1/COPYRIGHT" "share/licenses/$1/COPYING" \
    "share/licenses/$1/LICENSE"); then
    echo "DEPS_LICENSES += $1=$path"
  else
    echo "DEPS_UNLICENSED += $1"
  fi
}
license lua-argparse lua-argparse
license lua-dkjson lua-dkjson
case $luajit in *.a) license luajit $luajit_package-dev ;; esac
case $edit in *libedit.a*) license libedit libedit-dev ;; esac
case $edit in *libtinfo.a*) license ncurses libtinfo6 ;; esac
case $edit in *libbsd.a*) license libbsd libbsd-dev ;; esac
case $edit in *libmd.a*) license libmd libmd-dev ;; esac
for pair in archive:libarchive-dev z:zlib1g-dev bz2:libbz2-1.0 lzma:liblzma-dev zstd:libzstd-dev nettle:nettle-dev; do
  case $archive in *"/lib${pair%:*}.a"*) license "lib${pair%:*}" "${pair#*:}" ;; esac
done
