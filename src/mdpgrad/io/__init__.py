"""Models and policies from and to files and other libraries, with one module for each format."""
