- id: syncwise
  name: syncwise
  description: Find synchronisation bugs in CUDA code
  entry: syncwise check
  language: python
  files: \.cu$
  # It uses every core itself, and one run gives one report.
  require_serial: true
