#!/bin/bash
# One job on a Dask cluster of the job's own tasks:  sbatch slurm/dask.sbatch JOB.toml [OPTIONS]
# Activate the environment that holds hpsvm first. It needs no MPI, and survives a lost worker.
#SBATCH --job-name=hpsvm
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

srun --mpi=none python -m hpsvm.tune "$@" --backend dask --requeue
