"""The one-call model: which candidates it tries, and how it averages them."""
