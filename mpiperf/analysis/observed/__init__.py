"""The cases that the predictive models take, from runs or from tables."""
