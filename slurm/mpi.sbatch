#!/bin/bash
# One job on MPI ranks:  sbatch slurm/mpi.sbatch JOB.toml [OPTIONS]
# Activate the environment that holds hpsvm first. Use --mpi=pmix with Open MPI.
#SBATCH --job-name=hpsvm
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

srun --mpi=pmi2 python -m hpsvm.tune "$@" --backend mpi --requeue
