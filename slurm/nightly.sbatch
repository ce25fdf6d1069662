#!/usr/bin/env bash
# Reruns a stored sweep, and fails with the first setting, cell or file that differs. With sbatch, scrontab or alone:
#   sbatch --ntasks=8 --mail-type=FAIL slurm/nightly.sbatch DIR [verify's options]
#SBATCH --job-name=circuitsweep-nightly
#SBATCH --output=circuitsweep-nightly-%j.log

# shellcheck source=slurm/launch.sh
source "${CIRCUITSWEEP_ROOT:-.}/slurm/launch.sh" || exit 2
choose_launcher
report=$(run_until_stopped "${ranks[@]}" verify "$@")
code=$?
printf '%s\n' "$report"
# The ranks and threads are not settings. Versions and the processor are reported only if cells differ.
ignored='hardware/(ranks|threads)'
((code != 0)) || ignored='(hardware|versions)/'
first=$(grep -E '^(setting|cell|file) ' <<<"$report" | grep -m 1 -vE "^setting +$ignored")
if [[ -n $first ]]; then
  say "not reproduced; the first difference: $first"
  exit 1
fi
((code == 0)) || say "the sweep could not be rerun (exit code $code)"
exit "$code"
