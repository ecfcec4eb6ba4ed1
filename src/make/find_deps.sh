#!/bin/sh
# Usage: find_deps.sh DIR
# Prints, as make variables, where the libraries that tilua links and embeds are. On Debian and Ubuntu, the packages of
# those that are not installed are unpacked under DIR, which needs no root.
set -eu
dir=$1
arch=$($CC -print-multiarch 2>/dev/null || true)
prefixes="/usr/local /usr $dir/usr $dir"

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
module() { locate "share/lua/5.1/$1" "share/luajit-2.1/$1" "share/lua/5.4/$1"; }

# Downloads with the system's package lists, or with lists of our own where those are absent or stale.
download() (
  mkdir -p "$dir/debs" "$dir/lists/partial"
  own="-o Dir::State::Lists=$PWD/$dir/lists -o Dir::Cache=$PWD/$dir/lists -o Debug::NoLocking=1"
  cd "$dir/debs"
  apt-get -qq download "$@" 2>/dev/null || { apt-get -qq $own update && apt-get -qq $own download "$@"; }
)

missing=
library libluajit-5.1.a >/dev/null || missing="$missing libluajit-5.1-dev"
library libedit.a >/dev/null || missing="$missing libedit-dev"
library libtinfo.a >/dev/null || missing="$missing libncurses-dev"
library libbsd.a >/dev/null || missing="$missing libbsd-dev"
library libmd.a >/dev/null || missing="$missing libmd-dev"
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
  echo "tilua needs $1. Install it and run make again; the README names the packages." >&2
  exit 1
}

luajit_h=$(locate include/luajit-2.1/luajit.h) || lacks "LuaJIT 2.1 and its headers"
histedit_h=$(locate include/histedit.h) || lacks "libedit and its headers"
argparse=$(module argparse.lua) || lacks "the Lua module argparse"
dkjson=$(module dkjson.lua) || lacks "the Lua module dkjson"

# Static libraries let the binary run where it is copied; a system without them gets the shared ones.
luajit=$(library libluajit-5.1.a) || luajit=-lluajit-5.1
if edit=$(library libedit.a); then
  edit="$edit $(library libtinfo.a || echo -lncurses) $(library libbsd.a || true) $(library libmd.a || true)"
else
  edit=-ledit
fi

echo "DEPS_CFLAGS := -isystem ${luajit_h%/*} -idirafter ${histedit_h%/*}"
echo "DEPS_LIBS := $luajit $edit"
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
case $luajit in *.a) license luajit libluajit-5.1-dev ;; esac
case $edit in *libedit.a*) license libedit libedit-dev ;; esac
case $edit in *libtinfo.a*) license ncurses libtinfo6 ;; esac
case $edit in *libbsd.a*) license libbsd libbsd-dev ;; esac
case $edit in *libmd.a*) license libmd libmd-dev ;; esac
