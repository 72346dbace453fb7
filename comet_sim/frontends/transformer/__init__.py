"""Whole transformers: from a Hugging Face configuration to the steps of prefill and decoding."""
