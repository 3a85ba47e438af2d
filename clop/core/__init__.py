"""Data, the train/test protocol, hyperparameters and errors."""
