"""COMET's analytical model, and closed-form counts with the bound that they give."""
