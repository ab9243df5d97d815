// A formula that is cut off looks complete without its constraints, so shrink what is too wide for the page.
