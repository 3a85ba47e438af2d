"""Data, the train/test protocol, hyperparameters, the catalogue, expressions and errors."""
