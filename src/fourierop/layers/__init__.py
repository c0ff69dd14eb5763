"""The pieces of a network: transforms, spectral mixing, conditioning and the loop over layers."""
