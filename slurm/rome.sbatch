#!/bin/bash
# Rome's three feature sets, from the project's folder:  sbatch slurm/rome.sbatch [OPTIONS]
# Activate the environment that holds hpsvm first. The job files say where the data belong.
#SBATCH --job-name=rome
#SBATCH --array=0-2
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=16
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

sets=(all panch raw)
srun python -m hpsvm.tune "jobs/rome-${sets[SLURM_ARRAY_TASK_ID]}.toml" "$@" --requeue
