"""The files of a release. deploy/package.py is the command that makes them."""
