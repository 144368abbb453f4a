#!/usr/bin/env bash
# exits.sh STATUS COMMAND...: fails unless COMMAND exits with STATUS. Its errors go to standard output.
expected=$1
shift
"$@" 2>&1
status=$?
if ((status != expected)); then
  echo "exit status $status, expected $expected" >&2
  exit 1
fi
