"""From a study file to a folder of runs: the spec, the plan, and the driver."""
