version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, intrange, nilnesserr, unconvert, usestdlibvars, wastedassign]
  settings:
    staticcheck:
      checks: [all]
      # Tests of the package read best without its name before every identifier.
      dot-import-whitelist:
        - example.com/laneres
        - example.com/laneres/internal/testkit
        - example.com/laneres/docs/examples/internal/servers
issues:
  max-same-issues: 0
  max-issues-per-linter: 0
