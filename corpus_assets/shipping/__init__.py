"""Moves builds to and from buckets, the Hub and folders. Start at push.py and pull.py."""
