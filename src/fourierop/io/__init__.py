"""Files in and out: the formats, one reader for all of them, and the writer."""
