#!/bin/bash
# One job on a Dask cluster of the job's own tasks:  sbatch slurm/dask.sbatch JOB.toml [OPTIONS]
# Activate the environment that holds hpsvm first. It needs no MPI, and survives a lost worker
# or node, but for the first: that is what --no-kill, -K0 and --wait=0 are for.
#SBATCH --job-name=hpsvm
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@60
#SBATCH --requeue
#SBATCH --no-kill
#SBATCH --open-mode=append

srun --mpi=none --no-kill -K0 --wait=0 python -m hpsvm.tune "$@" --backend dask --requeue
