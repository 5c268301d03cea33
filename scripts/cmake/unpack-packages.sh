#!/usr/bin/env bash
# usage: unpack-packages.sh DIR PACKAGE...
# Downloads Debian packages, and those of their dependencies that are not installed, and unpacks them under DIR/usr.
# It uses the system's apt sources and keys, needs no root, and changes nothing outside DIR.
set -euo pipefail
root=$1
shift

mkdir -p "$root"/apt/{lists,archives}/partial
trap 'rm -rf "$root/apt"' EXIT
options=(-qq -o Dir::State::Lists="$root/apt/lists" -o Dir::Cache="$root/apt" -o Debug::NoLocking=true)
# The system's hooks are meant for the system's own lists and cache.
printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$root/apt/no-hooks.conf"
options+=(-c "$root/apt/no-hooks.conf")

apt-get "${options[@]}" update
apt-get "${options[@]}" install --download-only --reinstall --no-install-recommends "$@"
for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done

# libfoo.so leads to libfoo.so.1, which was not downloaded if the system has it.
find "$root/usr/lib" -xtype l | while read -r link; do
  installed=$(realpath -m "$link")
  installed=${installed#"$(realpath "$root")"}
  if [[ -e $installed ]]; then ln -sf "$installed" "$link"; fi
done
