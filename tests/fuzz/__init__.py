"""Feeds damaged and hostile bytes to every parser that the project wrote.

`make fuzz` runs each target under atheris, which keeps the inputs that reach new code.
test_targets.py runs a few seeded inputs without it, and test_findings.py has what was found.

A target is a module with three functions:

- `seeds()` gives sound inputs to start from.
- `mutate(data, random)` gives a damaged copy of an input.
- `run(data)` feeds an input to the product. It returns "refused" or "accepted", and any
  exception that escapes it is a finding.
"""

TARGETS = ("agent", "coordinator", "journals", "calls", "files")
