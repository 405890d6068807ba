"""The models of a project: their files, their directives and their graph."""
