apiVersion: v2
name: allot
description: Shares a Kubernetes cluster between teams, by kind of node and over time
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
