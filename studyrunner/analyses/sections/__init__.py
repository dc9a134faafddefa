"""Each built-in analysis's figures and tables, made from its findings. Nothing here runs a model."""
