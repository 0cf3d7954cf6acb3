"""Maps a directory's or a portal's file layout to named tables."""
