#!/usr/bin/env bash
# Fills the folder $2 with the image's files: the tarball $1, this machine's C library, and a user.
set -euo pipefail
(($# == 2)) || { echo "usage: $0 TARBALL FOLDER" >&2 && exit 2; }
root=$2
umask 022

mkdir -p "$root"/{dev,etc,opt/tensord,proc,var/lib/tensord}
tar --extract --file "$1" --directory "$root/opt/tensord" --strip-components 1

# Whatever the programs load from outside the tarball is the C library.
ldd "$root"/opt/tensord/bin/* | grep -v /opt/tensord/ | grep -o '/[^ ]*' | sort -u |
  xargs cp --dereference --parents --target-directory "$root"
# Its licence, and the roots that tensorctl trusts by default.
for file in /usr/share/doc/libc6/copyright /usr/share/common-licenses/LGPL-2.1 /etc/ssl/certs/ca-certificates.crt; do
  [[ ! -f $file ]] || cp --dereference --parents --target-directory "$root" "$file"
done

echo 'tensord:x:65532:65532::/var/lib/tensord:' >"$root/etc/passwd"
echo 'tensord:x:65532:' >"$root/etc/group"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"
