#!/bin/sh
# Scans with curl: BANDLOOM_HTTP=BASE_ADDRESS sh scan.sh. The address holds a secret, so curl gets it on standard input,
# where other accounts cannot see it. `bandloom status --json` gives it under "http".
set -eu
base=$BANDLOOM_HTTP
send() { path=$1; shift; echo "url = $base/$path" | curl --silent --show-error --fail-with-body --config - "$@"; }

id=$(send scan --data '{"bands": "500:600:50"}' | sed 's/^{"id":"\([^"]*\)".*/\1/')
until send "job?scan=$id" | grep -Eq '"state":"(complete|aborted|failed)"'; do sleep 0.2; done
send "spectrum?scan=$id&x=10&y=10"
