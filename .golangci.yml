version: "2"
run:
  timeout: 15m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - wastedassign
  settings:
    misspell:
      ignore-rules: [sumary, defualt] # what tests type, to be corrected
    nolintlint:
      require-explanation: true
      require-specific: true
      allow-unused: true # some apply under one build tag only
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/fermata-go/fermata
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
