"""Arrays in, arrays out. Nothing here knows about data sets or learning objects."""
