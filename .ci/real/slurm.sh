#!/bin/bash
# The tests that need a real Slurm.
set -euo pipefail
cd "$(dirname "$0")/../.."
source .ci/common.sh

install_packages slurmctld slurmd slurm-client munge
# They mostly wait for Slurm's own timers, so they all run at once.
as_root tests/cluster/slurm-up.sh cargo test --locked --test cluster -- --ignored --test-threads 5
