#!/bin/sh
# Builds target/pgo/tollgate with profile-guided optimisation, trained on the benchmarks' traffic.
# It needs what they need, and the llvm-profdata of rustc's own LLVM: rustup component add llvm-tools.
set -eu
cd "$(dirname "$0")/.."

host=$(rustc --print host-tuple)
profdata=${LLVM_PROFDATA:-$(rustc --print sysroot)/lib/rustlib/$host/bin/llvm-profdata}
if ! command -v "$profdata" >/dev/null; then
  echo "error: no llvm-profdata; run 'rustup component add llvm-tools', or set LLVM_PROFDATA" >&2
  exit 1
fi
out=$PWD/target/pgo

# Naming the target keeps the flags away from build scripts.
build() {
  RUSTFLAGS=$1 cargo build --release --locked --bin tollgate --target "$host" --target-dir "$out/build"
  cp "$out/build/$host/release/tollgate" "$out/$2"
}

train() {
  benches/run.py "$@" --binary "$out/instrumented" --rounds 1 --seconds 1 >/dev/null
}

rm -rf "$out/profiles"
build "-Cprofile-generate=$out/profiles" instrumented
train core --workloads spread flood --contenders 'tollgate-*'
train realistic --contenders tollgate-redis --clients 1000
train proxy --contenders 'tollgate-*'
train scale --workloads workers
train operating --workloads spread --contenders admin-metrics access-log
"$profdata" merge -o "$out/merged.profdata" "$out/profiles"
build "-Cprofile-use=$out/merged.profdata" tollgate
echo "built $out/tollgate"
