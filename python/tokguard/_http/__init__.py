"""What the ASGI middleware and the client transport share."""
