#!/bin/bash
# About 200 orders a second from 1,000 customers, for an hour.
set -euo pipefail

for ((order = 1; order <= 720000; order++)); do
  echo "customer-$((RANDOM % 1000))|{\"items\":$((order % 5000 ? 1 + order % 5 : 0))}"
  ((order % 20)) || sleep 0.1
done | kafka-console-producer.sh --bootstrap-server "$1" --topic orders \
  --property parse.key=true --property 'key.separator=|'
