"""One problem solved as it is done by hand."""
