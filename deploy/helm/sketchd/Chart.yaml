apiVersion: v2
name: sketchd
description: Distinct counts and seen-before lookups for Kafka event streams
type: application
version: 0.1.0
appVersion: 0.1.0
# For the preStop hook's `sleep`.
kubeVersion: ">=1.30.0-0"
