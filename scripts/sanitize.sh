#!/usr/bin/env bash
# The selection tests on an extension built with AddressSanitizer and UBSan, in a scratch copy.
set -euo pipefail
python=$(command -v "${PYTHON:-python3}")
[[ $python = /* ]] || python=$PWD/$python
cd "$(dirname "$0")/.."
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r csrc semvid_kernels benchmarks tests setup.py pyproject.toml README.md LICENSE "$copy"
cd "$copy"

export CXXFLAGS="-O1 -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
CUDA_HOME=$copy "$python" setup.py --quiet build_ext --inplace >/dev/null  # host code only

# Python is not built with the sanitizer, so its runtime must load first. Python never frees all.
LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0 "$python" -m pytest -q --capture=sys tests/selection tests/backends \
    -k "(cpu or host) and not triton"
