# `check` needs the project's own environment to know its types, so both hooks run the `nola` that is on the PATH.
- id: nola-check
  name: nola check
  description: Find mistakes in asks, tools, types and ledgers.
  entry: nola check
  language: system
  files: (\.py[ni]?|\.replay\.jsonl|(^|/)(pyproject|ty)\.toml)$
  pass_filenames: false # an edit to one file can break another
- id: nola-fmt
  name: nola fmt
  description: Format .pyn files.
  entry: nola fmt
  language: system
  files: \.pyn$
  require_serial: true
