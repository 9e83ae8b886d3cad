# The label assigns every pod of a namespace to a queue.
apiVersion: v1
kind: Namespace
metadata:
  name: vision
  labels: {allot.dev/queue: vision}
---
apiVersion: v1
kind: Namespace
metadata:
  name: speech
  labels: {allot.dev/queue: speech}
---
apiVersion: v1
kind: Namespace
metadata:
  name: web
  labels: {allot.dev/queue: web}
