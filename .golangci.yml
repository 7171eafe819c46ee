version: "2"
run:
  build-tags: [network, browser]
linters:
  default: standard
  exclusions:
    rules:
      # Config embeds its parts, and c.Model.Device often reads better than c.Device.
      - linters: [staticcheck]
        text: QF1008
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
