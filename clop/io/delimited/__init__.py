"""Tables that declare nothing: delimited text and spreadsheets."""
