"""Where processes run: forked here, inline, on joined machines or on Slurm."""
