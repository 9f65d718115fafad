#!/bin/sh
# A tenant's app, as a CGI script of busybox's httpd. Its config is the files in its volumes.

answer() { printf 'Status: %s\r\nContent-Type: text/plain\r\n%b\r\n' "$1" "${2-}"; }
files() { busybox cat /volume-*/*; }
load() { files > /tmp/next && busybox mv /tmp/next /tmp/loaded; }

case $PATH_INFO in
    # Not a request, but the container's command.
    /start) load && exec busybox httpd -f -p 8080 -h /www ;;
    /loaded) answer '200 OK' && busybox cat /tmp/loaded ;;
    /files) answer '200 OK' && files ;;
    /reload) load && answer '200 OK' && files ;;
    /refuse) answer '500 Refused' && files ;;
    /redirect) answer '307 Elsewhere' 'Location: /cgi-bin/app/reload\r\n' ;;
    /reload-endlessly) load && answer '200 OK' && exec busybox yes ;;
    /refuse-endlessly) answer '500 Refused' && exec busybox yes ;;
    /refuse-slowly) answer '500 Refused' && while echo no; do busybox sleep 1; done ;;
    /hang) exec busybox sleep 60 ;;
esac
