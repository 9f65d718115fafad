#!/bin/sh
# Runs Argo CD in a network namespace of its own, so that its ports are free and open to nobody.
# The current folder has the programs, and api.sock, which leads to the API server.
set -eu
api_port=$1
./socat -u /dev/null INTERFACE:lo,iff-up
./socat "TCP4-LISTEN:$api_port,bind=127.0.0.1,fork,nodelay,backlog=128" UNIX-CONNECT:api.sock &
./redis-server --bind 127.0.0.1 --save '' &
ARGOCD_BINARY_NAME=argocd-repo-server ./argocd-repo-server --redis=127.0.0.1:6379 --loglevel=warn \
  --address=127.0.0.1 --metrics-address=127.0.0.1 --disable-tls &
until ./socat -u /dev/null TCP4:127.0.0.1:8081 2> /dev/null; do sleep 0.2; done
exec ./argocd-application-controller --redis=127.0.0.1:6379 --namespace=argocd --application-namespaces='*' \
  --repo-server=127.0.0.1:8081 --repo-server-plaintext
