"""What selectors built around other objects share."""

from clop.filters.base import Filter


class Around(Filter, abstract=True):
    """Leaves it to the objects inside to say what data they take."""

    multivariate = True
    targets = ("two", "many", "real")
    takes_missing = True
    takes_categories = True
