"""The tables, figures and page of a run or a sweep."""
