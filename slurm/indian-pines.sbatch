#!/bin/bash
# The large Indian Pines scene, from the project's folder:  sbatch slurm/indian-pines.sbatch [OPTIONS]
# Activate the environment that holds hpsvm first. The job files say where the data belong.
#SBATCH --job-name=indian-pines
#SBATCH --array=0-1
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=16
#SBATCH --time=1:00:00
#SBATCH --signal=USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

sets=(raw processed)
srun python -m hpsvm.tune "jobs/indian-pines-${sets[SLURM_ARRAY_TASK_ID]}.toml" "$@" --requeue
