"""The page of `fourierop view`. `viewer` computes, `quantities` picks, `figures` draws, and `server` serves."""
