"""Whether kernels run faster together than alone, and what that predicts."""
