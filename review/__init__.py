"""A preview, or two revisions, turned into consequences, changes and a graph."""
