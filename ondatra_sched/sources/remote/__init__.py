"""Reads S3 objects and web addresses through a local mirror."""
