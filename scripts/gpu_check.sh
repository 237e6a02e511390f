#!/usr/bin/env bash
# On a GPU machine, with no network and no PyAV: build the extension, test on the device, and print
# the benchmark tables. Each stage has a time limit and runs even if an earlier one failed.
#
#   scripts/gpu_check.sh [FOLDER]     FOLDER (default gpu-check) gets the logs, table and chart
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
out=${1:-gpu-check}
mkdir -p "$out"
export PYTHONUNBUFFERED=1 HF_HUB_OFFLINE=1 PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"
unset TRITON_INTERPRET
rm -f "$out/failed"

stage() {
    local name=$1 limit=$2 started=$SECONDS
    shift 2
    if timeout "$limit" "$@" >"$out/$name.log" 2>&1; then
        echo "== $name: passed in $((SECONDS - started)) s"
    else
        echo "== $name: FAILED with status $? (124 is the limit of $limit s)"
        tail -n 25 "$out/$name.log"
        echo "$name" >>"$out/failed"
    fi
}

if ! "$python" -c 'import torch, sys; sys.exit(not torch.cuda.is_available())'; then
    echo "gpu_check: $python has no torch that sees a GPU" >&2
    exit 2
fi

stage build 50 "$python" setup.py build_ext --inplace

# These share the GPU, and most of their time goes to compiling on the CPU.
pytest=("$python" -m pytest -q --tb=short --show-capture=no)
small_case='
import torch, semvid_kernels as sk
from semvid_kernels.selection.samples import sample_inputs
for method in ("semvid", "semvid-qwen2.5"):
    sk.select(*sample_inputs((3, 70, 96), 5, torch.bfloat16, "cuda"), 0.3, method, (7, 10), "triton")
torch.cuda.synchronize()'
export OMP_NUM_THREADS=1
stage doctor 200 "$python" -m semvid_kernels doctor &
stage kernels 200 "${pytest[@]}" -n 8 tests/selection tests/backends \
    --ignore tests/backends/test_compiled_kernels.py &
stage qwen 200 "${pytest[@]}" -n 4 tests/models -k qwen -m "not weights" &
for tool in memcheck racecheck; do
    # Without torch's caching allocator, each buffer has bounds of its own.
    stage "$tool" 200 env PYTORCH_NO_CUDA_MEMORY_CACHING=1 \
        compute-sanitizer --tool "$tool" --error-exitcode 1 "$python" -c "$small_case" &
done
wait
unset OMP_NUM_THREADS

stage speed 130 "$python" -m benchmarks.report --out "$out/speed-gpu.md" \
    -k "test_top_k or (main and bfloat16 and not llava and not qwen2.5)"
stage table6 80 "${pytest[@]}" -s --benchmark-quiet benchmarks/test_models_table6.py

cat "$out/doctor.log" "$out/speed-gpu.md" "$out/table6.log"
[ ! -e "$out/failed" ]
