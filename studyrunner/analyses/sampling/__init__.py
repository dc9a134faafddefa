"""Windows of data, and a model's values on them."""
