version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - gocritic
    - gosec
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    gosec:
      excludes:
        - G404 # math/rand: nothing here is a secret
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Test helpers take t first, as the testing package has it.
      - path: _test\.go|testkit
        linters: [revive]
        text: context-as-argument
      # bodyclose takes a Task[*http.Response] for a response.
      - path: task/taskhttp/|examples/gateway/mirror\.go
        linters: [bodyclose]
      - source: taskhttp\.Request|askMirror
        linters: [bodyclose]

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/cotask/cotask

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
