#!/bin/bash
# Runs pytest for Bazel. Usage: run_pytest.sh PYTHON FILE...
set -euo pipefail
exec "${SHOAL_PYTHON:-$(readlink -f "$1")}" -B -m pytest -p no:cacheprovider -ra \
  --basetemp="$TEST_TMPDIR/pytest" --junitxml="$XML_OUTPUT_FILE" "${@:2}"
