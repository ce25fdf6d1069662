#!/usr/bin/env bash
# usage: install_test.sh CHECKOUT BUILD [CMAKE_OPTION...]
# Unpacks cpack's archive elsewhere, runs its program, and builds the example against its library.
set -euo pipefail
root=$1 build=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export XDG_STATE_HOME=$work/state

cpack --config "$build/CPackConfig.cmake" -B packed
mkdir "a prefix"
tar -xzf packed/circuitsweep-*.tar.gz --strip-components 1 -C "a prefix"
rm -r packed
prefix="$work/a prefix"
[[ -f $prefix/share/circuitsweep/jobs/ioi-gpt2.yaml && -f $prefix/share/circuitsweep/LICENSE ]]

cp -r "$root/tests/fixtures/tiny/gpt2" model
echo '{"nodes": ["m0", "a1.h2", "m2"]}' >circuit.json
for token in {10..17}; do
  echo "{\"clean\": [1, $token, 5, 6], \"corrupted\": [1, 9, 5, 6], \"correct_idx\": 7, \"incorrect_idx\": 8}"
done >pairs.jsonl
env -u LD_LIBRARY_PATH PATH=/usr/bin:/bin "$prefix/bin/circuitsweep" \
  eval --model model --dataset pairs.jsonl --file circuit.json --examples all --ranks 2 --out out
raw=$(awk -F, 'NR == 1 { while ($i != "raw") i++ } NR == 2 { printf "%9.5f", $i }' i=1 out/sweep.csv)

cmake -S "$prefix/share/circuitsweep/examples/score_circuit" -B example -DCMAKE_PREFIX_PATH="$prefix" "${@:3}"
cmake --build example
example/score_circuit model pairs.jsonl circuit.json | tee scores
grep -q "^patching *raw $raw " scores
