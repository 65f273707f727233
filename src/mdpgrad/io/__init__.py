"""Models from other libraries, with one file for each source."""
