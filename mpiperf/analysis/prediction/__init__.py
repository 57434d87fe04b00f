"""How long an unmeasured case will take."""
