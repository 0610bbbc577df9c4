#!/bin/bash
# "topics" creates each region's topic. "clicks" sends each topic about 50 clicks a second, one in twenty twice.
set -euo pipefail
PATH=$PATH:/opt/kafka/bin
export KAFKA_HEAP_OPTS=-Xmx128m
PAGES=(/ /search /shoes /jackets /sale /cart /checkout /help)

clicks() {
  while sleep 0.2; do
    for _ in {1..10}; do
      # The product of two draws favours the first pages and users.
      page=${PAGES[RANDOM * RANDOM * ${#PAGES[@]} >> 30]}
      click="{\"id\":\"$RANDOM-$RANDOM-$RANDOM-$RANDOM\",\"user\":\"user-$((RANDOM * RANDOM >> 15))\",\"page\":\"$page\"}"
      echo "$click"
      ((RANDOM % 20)) || echo "$click"
    done
  done
}

for topic in clicks-eu clicks-us; do
  if [[ $1 == topics ]]; then
    kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic "$topic" --partitions 4
  else
    clicks | kafka-console-producer.sh --bootstrap-server kafka:9092 --topic "$topic" &
  fi
done
[[ $1 == topics ]] || wait -n
