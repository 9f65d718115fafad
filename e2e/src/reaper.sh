#!/bin/sh
# Outlives the harness in order to clean up after it. Standard input names process groups as they come and go.
# It closes when the harness ends, however that happens. $1 is the scratch folder.
trap '' INT TERM HUP
groups=
while read -r verb group; do
    if [ "$verb" = add ]; then
        groups="$groups $group"
    else
        kept=
        for other in $groups; do
            [ "$other" = "$group" ] || kept="$kept $other"
        done
        groups=$kept
    fi
done
for group in $groups; do
    kill -s KILL -- "-$group"
done
# A process that is still dying can add a file while the folder is being removed.
rm -rf -- "$1" || { sleep 1 && rm -rf -- "$1"; }
