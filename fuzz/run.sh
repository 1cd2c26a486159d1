#!/bin/sh
# Fuzzes each parser, or those that are named, for SECONDS each: fuzz/run.sh SECONDS [TARGET...]
# It builds with libFuzzer's instrumentation on stable Rust. The crate has no unsafe code, so it
# needs no sanitizer. What fails is saved in fuzz/artifacts/.
set -eu
cd "$(dirname "$0")"
seconds=${1:?how many seconds for each target}
shift
[ $# -gt 0 ] || set -- units paths forwarding conditions log_lines settle

host=$(rustc --print host-tuple)
coverage=-Cllvm-args=-sanitizer-coverage
flags="-Cpasses=sancov-module $coverage-level=4 $coverage-inline-8bit-counters"
RUSTFLAGS="$flags $coverage-pc-table $coverage-trace-compares" cargo build --target "$host" --target-dir target

mkdir -p artifacts
for target; do
  mkdir -p "corpus/$target"
  "target/$host/debug/$target" "corpus/$target" "seeds/$target" -dict=words.dict -max_len=1024 \
    -max_total_time="$seconds" -timeout=10 -artifact_prefix="artifacts/$target-"
done
