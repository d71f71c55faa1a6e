#!/bin/bash
# The same job with several seeds:  sbatch slurm/seeds.sbatch JOB.toml [OPTIONS]
# Afterwards, compare the runs:     hpsvm show seed-*.h5
#SBATCH --job-name=hpsvm
#SBATCH --array=0-4
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=2
#SBATCH --time=1:00:00
#SBATCH --signal=B:USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

exec python -m hpsvm.tune "$@" --requeue \
    --seed "$SLURM_ARRAY_TASK_ID" --out "seed-$SLURM_ARRAY_TASK_ID.h5"
