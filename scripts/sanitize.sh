#!/usr/bin/env bash
# The selection tests on an extension built with AddressSanitizer and UBSan, in a scratch copy.
# Needs Linux and GCC. Arguments go to pytest.
set -euo pipefail
python=$(command -v "${PYTHON:-python3}")
[[ $python = /* ]] || python=$PWD/$python
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/copy"
ln -s "$PWD/../shared" "$scratch/shared"  # the expected tokens, where they are at hand
cp -r csrc semvid_kernels benchmarks tests setup.py pyproject.toml README.md LICENSE "$scratch/copy"
cd "$scratch/copy"
rm -f semvid_kernels/*.so  # an ordinary build must never stand in

export CXX=g++ CUDA_HOME=none  # host code only
export CXXFLAGS="-O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
"$python" setup.py --quiet build_ext --inplace

# Python is not built with the sanitizer, so its runtime must load first. Python never frees all.
LD_PRELOAD="$($CXX -print-file-name=libasan.so) $($CXX -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0 "$python" -m pytest -q --capture=sys tests/selection tests/backends \
    -k "(cpu or host) and not triton" "$@"
