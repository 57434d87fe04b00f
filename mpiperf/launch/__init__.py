"""Starting ranks: the MPI library, its launcher, and where the ranks go."""
