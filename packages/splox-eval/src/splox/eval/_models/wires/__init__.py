"""The providers' wire formats, as far as a relay must read them."""
