"""From a Hugging Face configuration and a request to a job."""
