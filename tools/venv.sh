# Sourced from the repository's root: makes .venv with the Python tools, and activates it.
if [ ! .venv/ready -nt pyproject.toml ] || [ ! -e .venv/ready ]; then
  python3 -m venv .venv
  .venv/bin/pip install --quiet --upgrade pip
  .venv/bin/pip install --quiet --group dev
  touch .venv/ready
fi
. .venv/bin/activate
