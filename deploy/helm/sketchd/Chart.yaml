apiVersion: v2
name: sketchd
description: Distinct counts and seen-before lookups for Kafka event streams
type: application
version: 0.1.0
appVersion: 0.1.0
# The preStop hook's `sleep` action needs this version.
kubeVersion: ">=1.30.0-0"
