version: "2"
run:
  build-tags: [network, browser]
linters:
  default: standard
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
