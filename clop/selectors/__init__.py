"""Objects that choose features with the help of a learner."""
