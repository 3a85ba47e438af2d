"""One dual problem behind every support vector machine, and the methods that solve it."""
