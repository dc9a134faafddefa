"""Whether a model uses a hypothesis: the evidence, and the rule that weighs it."""
