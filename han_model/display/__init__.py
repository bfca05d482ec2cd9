"""A prediction's reasons as a figure and as a page."""
