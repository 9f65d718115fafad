#!/bin/sh
# The first process of the new namespaces. It keeps the node away from the machine's settings and files, then runs
# its arguments.
set -eu

# The kubelet would change kernel settings. Only those of the new network namespace stay writable, and it is shown
# the values that it insists on.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
    file=$(mktemp)
    echo "${setting#*=}" > "$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done

# The kubelet, containerd and buildah each have paths in these that no flag moves.
for folder in /run /var/lib /var/log; do
    mount -t tmpfs tmpfs "$folder"
done
# They also make folders in /etc, which has to stay readable.
mkdir /run/etc /run/etc-work
mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work /etc

# No `exec`: a first process has to collect orphans, which a shell does.
"$@" || exit
