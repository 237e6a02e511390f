"""The `semvid` command line."""
